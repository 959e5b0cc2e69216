"""The boundary with NumPy: shared memory, and calls under a fixed floating-point error state."""

cimport cython
cimport numpy as cnp
from cpython.object cimport PyObject
from cpython.ref cimport Py_INCREF

from contextvars import Context, copy_context

import numpy as np

from pyautograd._C.memory.array cimport (
    READ_ONLY, UNALIGNED, Array, foreign_array, view_array, within_storage,
)
from pyautograd._C.memory.dtypes cimport code_of_numpy, dtype_of
from pyautograd._C.memory.layout cimport Layout, check_ndim, refuse_meta, strided_layout

from pyautograd._C.memory.foreign import check_convertible

cnp.import_array()


cdef extern from "numpy/arrayobject.h":
    object PyArray_NewFromDescr(
        type cls, cnp.dtype descr, int ndim, cnp.npy_intp* shape, cnp.npy_intp* strides,
        void* data, int flags, PyObject* template,
    )


cdef bint is_ndarray(object value) noexcept:
    return cnp.PyArray_Check(value)


cdef object to_ndarray(Array array, bint writable):
    cdef Layout layout = array.layout
    if layout.is_meta:
        refuse_meta()
    cdef cnp.dtype descr = dtype_of(layout.dtype_code).numpy
    Py_INCREF(descr)  # the call steals it
    result = PyArray_NewFromDescr(
        cnp.ndarray, descr, layout.ndim, <cnp.npy_intp*>layout.shape,
        <cnp.npy_intp*>layout.strides, array.data,
        cnp.NPY_ARRAY_WRITEABLE if writable and not array.flags & READ_ONLY else 0, NULL,
    )
    cnp.set_array_base(result, array)
    return result


cdef object shareable(object ndarray):
    """`ndarray` itself, or a copy in the machine's byte order."""
    if cnp.PyArray_ISNOTSWAPPED(ndarray):
        return ndarray
    return ndarray.astype(ndarray.dtype.newbyteorder("="))


cdef bint is_aligned(char* data, Layout layout) noexcept:
    cdef size_t bits = <size_t>data % min(layout.itemsize, 8)
    cdef int dim
    for dim in range(layout.ndim):
        if layout.shape[dim] > 1:
            bits |= <size_t>layout.strides[dim] % layout.itemsize
    return bits == 0


cdef Array share_ndarray(object ndarray, unsigned int flags):
    """An Array over the memory of `ndarray`, with our version counter if the memory is ours."""
    cdef cnp.ndarray source = ndarray
    if not cnp.PyArray_CheckExact(source):
        check_convertible(source)
    if not cnp.PyArray_ISNOTSWAPPED(source):
        raise ValueError(
            "an ndarray with a foreign byte order cannot be shared; "
            "pyautograd.tensor() converts it in a copy"
        )
    cdef int code = code_of_numpy(source.descr)
    if code < 0:
        raise TypeError(
            f"tensors cannot hold NumPy dtype {source.descr}; they hold bool, uint8 to uint64, "
            "int8 to int64, float16 to float64, complex64 and complex128"
        )
    check_ndim(source.ndim)
    cdef Layout layout = strided_layout(
        code, source.ndim, <Py_ssize_t*>source.shape, <Py_ssize_t*>source.strides
    )
    cdef char* data = <char*>cnp.PyArray_DATA(source)
    if not cnp.PyArray_ISWRITEABLE(source):
        flags |= READ_ONLY
    if not is_aligned(data, layout):
        flags |= UNALIGNED

    base = cnp.get_array_base(source)
    while isinstance(base, np.ndarray):
        base = cnp.get_array_base(base)
    cdef Array shared
    if type(base) is Array and within_storage(base, data - (<Array>base).data, layout):
        shared = view_array(base, data, layout)
        shared.flags |= flags
        return shared
    return foreign_array(source, data, layout, flags)


cdef extern from "Python.h":
    object PyContextVar_Set(object variable, object value)
    int PyContextVar_Reset(object variable, object token) except -1


def _variables_set_by(settings):
    with np.errstate(**settings):
        return list(copy_context().items())


@cython.final
cdef class ErrorState:
    def __cinit__(self, **settings):
        self.settings = settings
        variables = Context().run(_variables_set_by, settings)
        if len(variables) == 1:
            self.variable, self.value = variables[0]

    cdef object run(self, object function, tuple args):
        if self.variable is None:
            with np.errstate(**self.settings):
                return function(*args)
        token = PyContextVar_Set(self.variable, self.value)
        try:
            return function(*args)
        finally:
            PyContextVar_Reset(self.variable, token)
