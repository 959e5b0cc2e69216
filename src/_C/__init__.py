"""The compiled core. Its layers call up into Python only through `callbacks`."""
