"""One reader for each kind of footage. Each gives a `Source`."""
