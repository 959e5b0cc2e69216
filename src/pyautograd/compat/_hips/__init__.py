"""The API of HIPS autograd, on the NumPy dialect. An array stands for a box."""
