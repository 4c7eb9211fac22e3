"""The papers' data sets. Each module finds its splits in a copy on disk, and `building` stores them."""
