from pyautograd._C.memory.array cimport Array

# Note [Saturation]
# tanh and sigmoid save their result, as in PyTorch, so their operand may be freed or overwritten.
# But tanh(20) rounds to 1, from which its slope of 1.7e-17 cannot be had. So when an element of
# the result is that close to 1, the node also keeps a copy of the operand, and the slope of that
# element comes from the copy.
# What an observer records must hold for other values too, and it cannot follow a copy. There the
# operand itself is kept, whatever its values, and passed over if it has changed by backward.
# Lowering replaces that with a copy that the program makes.
cdef enum:
    FIRST_IF_SATURATED = 16  # in `Op.saves`, beside FIRST, SECOND, OTHERS and RESULT


cdef bint is_saturated(Array result) noexcept
