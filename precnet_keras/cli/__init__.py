"""The `precnet` command line."""
