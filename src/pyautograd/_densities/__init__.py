"""Log densities in the core's operators, for `scipy.stats` and `distributions` to share.

Each takes tensors, and holds on its support for valid parameters; `masking` deals with the rest.
Those of `continuous` are standard, with location 0 and scale 1, and `located` moves them.
"""
