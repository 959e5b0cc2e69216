"""Tests of the graph tools, checkpointing, debugging aids, and Cython and legacy Functions."""
