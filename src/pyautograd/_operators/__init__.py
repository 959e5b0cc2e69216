"""The operators that are written in Python. Importing a module exports its operators."""
