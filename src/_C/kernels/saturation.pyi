# The rest of this file is written by tools/make_stubs.py.
