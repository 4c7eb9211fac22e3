"""The field's standard benchmarks: their records, running them, and a paper's table of the result."""
