"""Finding the Python state that a call can read, so that its recording is used only while it holds.

`monitor` hears which code runs, `bytecode` says which names that code uses, and `scan` follows
those names from globals, cells and arguments. The core checks the paths that it finds.
"""
