"""Dtypes, layouts and the array header."""
