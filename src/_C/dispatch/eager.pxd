# Note [Eager shortcuts]
# A composed operator costs a call for each of its steps, since each must be one that transforms,
# observers and exporters know. When none of them is at work, a shortcut may read the values and
# take fewer steps. It gives None for whatever it does not cover, errors included, so the
# composition remains the definition. tests/ops/test_shortcuts.py compares the two.
# A dry run must find what a real call saves, so a shortcut that saves other tensors than the
# composition reads no values outside a kernel, and is taken on the meta device too.

from pyautograd._C.graph.state cimport DRY_RUN, ON_META, current
from pyautograd._C.graph.tensor cimport KEEPS_CLASS, WRAPPED, Tensor
from pyautograd._C.kernels.copy cimport copy_as
from pyautograd._C.memory.array cimport UNALIGNED, Array


cdef inline bint is_readable(object value) noexcept:
    """Whether `value` is a tensor that stands for nothing but the values in its memory."""
    return isinstance(value, Tensor) and not (
        (<Tensor>value).flags & (WRAPPED | KEEPS_CLASS) or (<Tensor>value).array.flags & UNALIGNED
    )


cdef inline bint is_eager(object value) except -1:
    return not current().modes and is_readable(value)


cdef inline bint is_untransformed(object value) except -1:
    """Like `is_eager`, for a shortcut that does not read the values."""
    return (
        not current().modes & ~(ON_META | DRY_RUN) and isinstance(value, Tensor)
        and not (<Tensor>value).flags & (WRAPPED | KEEPS_CLASS)
    )


cdef inline Array dense_as(Array array, int code):
    """`array` if it is dense, aligned and of this dtype, and otherwise a copy that is."""
    if array.layout.dtype_code == code and array.layout.contiguous and not array.flags & UNALIGNED:
        return array
    return copy_as(array, code)
