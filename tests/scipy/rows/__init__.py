"""A file for each module of SciPy, whose `ROWS` lists its calls. See `harness.Row`."""
