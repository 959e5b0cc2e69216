"""Elementwise operators: the machinery in `core`, and tables of operators beside it."""
