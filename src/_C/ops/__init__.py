"""Primitive operators, a file per family, each with all its rules."""
