"""Flat programs: what the recorder needs of the core, their lowering, and their executor."""
