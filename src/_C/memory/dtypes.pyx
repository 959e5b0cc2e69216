"""Element types and their promotion."""

cimport cython

import numpy as np

from pyautograd._C.memory.cpython cimport seal, set_public_name


@cython.final
@cython.no_gc
cdef class dtype:
    """The type of a tensor's elements."""

    @property
    def is_floating_point(self):
        return category(self.dtype_code) == 2

    @property
    def is_complex(self):
        return is_complex(self.dtype_code)

    @property
    def is_signed(self):
        return self.dtype_code > UINT8 and not is_wide_unsigned(self.dtype_code)

    @property
    def __numpy_dtype__(self):
        """Lets NumPy 2.4 and later take this as a dtype, as in `np.zeros(3, x.dtype)`."""
        return self.numpy

    def to_real(self):
        """The dtype of this one's real part."""
        return dtype_of(real_code(self.dtype_code))

    def to_complex(self):
        """The complex dtype that holds this one."""
        return dtype_of(complex_code(self.dtype_code))

    def __repr__(self):
        return f"{PACKAGE}.{self.label}"

    def __reduce__(self):
        return self.label

    @property
    def __module__(self):
        return "pyautograd"


cdef dtype make_dtype(int code, str label):
    cdef dtype made = dtype.__new__(dtype)
    made.dtype_code = code
    made.label = label
    made.numpy = np.dtype(label)
    made.itemsize = itemsize_of(code)
    return made


cdef tuple DTYPES = tuple([
    make_dtype(code, label) for code, label in enumerate(
        "bool uint8 int8 int16 int32 int64 uint16 uint32 uint64 "
        "float16 float32 float64 complex64 complex128".split()
    )
])
seal(dtype)
PACKAGE = "pyautograd"  # as a dtype prints it, which `install_as_torch` changes
BY_NAME = {(<dtype>each).label: each for each in DTYPES}
cdef dict BY_NUMPY = {(<dtype>each).numpy: each for each in DTYPES}
cdef dict BY_PYTHON = {
    bool: DTYPES[BOOL], int: DTYPES[INT64], float: DTYPES[FLOAT64], complex: DTYPES[COMPLEX128]
}
cdef int default_code = FLOAT32


cdef dtype dtype_of(int code):
    return <dtype>DTYPES[code]


cdef int code_of(object requested, int default) except -1:
    """The code for a `dtype=` argument. None gives `default`, or is refused if that is -1."""
    if type(requested) is dtype:
        return (<dtype>requested).dtype_code
    if requested is None and default >= 0:
        return default
    cdef int code = -1
    if isinstance(requested, type) and requested in BY_PYTHON:
        code = (<dtype>BY_PYTHON[requested]).dtype_code
    elif isinstance(requested, np.dtype) or (
        isinstance(requested, type) and issubclass(requested, np.generic)
    ):
        code = code_of_numpy(np.dtype(requested))
    if code < 0:
        raise TypeError(f"expected a dtype such as pyautograd.float64, but got {requested!r}")
    return code


cdef int code_of_numpy(object numpy_dtype) except -2:
    """The code for a NumPy dtype, or -1 if tensors cannot hold it as it is."""
    found = BY_NUMPY.get(numpy_dtype)
    return -1 if found is None else (<dtype>found).dtype_code


cdef int default_float() noexcept:
    return default_code


cdef int promote(int first, int second) noexcept:
    cdef int low = min(first, second), high = max(first, second)
    if low == UINT8 and high == INT8:
        return INT16
    if is_wide_unsigned(high) and INT8 <= low <= INT64:
        return FLOAT64 if high == UINT64 else max(low, INT32 if high == UINT16 else INT64)
    if low == FLOAT64 and high == COMPLEX64:
        return COMPLEX128
    return high


cdef int promote_weak(int strong, int weak) noexcept:
    """Promote with an operand that counts only if it is of a higher category; -1 is no operand."""
    if strong < 0 or weak < 0:
        return max(strong, weak)
    if category(weak) <= category(strong):
        return strong
    if is_complex(weak) and is_inexact(strong):
        return complex_code(strong)
    return weak


def promote_types(type1, type2):
    """The smallest dtype that holds values of both."""
    return dtype_of(promote(code_of(type1, -1), code_of(type2, -1)))


def can_cast(from_, to):
    """Whether a result of one dtype may be written into a tensor of the other."""
    return category(code_of(from_, -1)) <= category(code_of(to, -1))


def get_default_dtype():
    """The dtype that Python floats become."""
    return dtype_of(default_code)


def set_default_dtype(d):
    """Choose the floating dtype that Python floats become, in every thread."""
    global default_code
    cdef int code = code_of(d, -1)
    if category(code) != 2:
        raise TypeError(f"the default dtype must be a floating one, but got {dtype_of(code)}")
    default_code = code


set_public_name(dtype, "pyautograd.dtype")
