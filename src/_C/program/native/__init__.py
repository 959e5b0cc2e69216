"""The native back end: scalar and packed operations, and machine code for them."""
