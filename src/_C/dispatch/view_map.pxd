from pyautograd._C.dispatch.apply cimport apply2
from pyautograd._C.dispatch.op cimport Op
from pyautograd._C.graph.tensor cimport Tensor
from pyautograd._C.memory.array cimport Array
from pyautograd._C.memory.layout cimport MAX_DIMS, Layout, check_ndim


# One dimension of a view: it moves `step` along `dim`, and one along `other`; -1 is no dimension.
cdef struct Axis:
    Py_ssize_t size
    Py_ssize_t dim
    Py_ssize_t step
    Py_ssize_t other


# Which element of a source each element of a view is. It knows no strides, so the same map serves
# a tensor, its tangent and its gradient. Its maker checks that it stays within `shape`.
cdef struct ViewMap:
    int source_ndim
    int ndim
    Py_ssize_t shape[MAX_DIMS]
    Py_ssize_t start[MAX_DIMS]
    Axis axes[MAX_DIMS]


cdef enum ViewName:
    SELECT, SLICE, DIAGONAL, UNFOLD, EXPAND, ALIAS, PERMUTE, TRANSPOSE, MATRIX_T, SQUEEZE, UNSQUEEZE


cdef Op view_op(ViewName name)
cdef bytes pack_map(ViewMap* view)
cdef Array restride_array(Array source, bytes packed)
cdef Tensor expand_to(Tensor tensor, int ndim, const Py_ssize_t* shape)
cdef Tensor insert_dims(Tensor tensor, int position, int count, Py_ssize_t size)
cdef Tensor slice_along(Tensor tensor, int dim, Py_ssize_t start, Py_ssize_t size)
cdef Tensor select_along(Tensor tensor, int dim, Py_ssize_t index)
cdef Tensor swap_dims(Tensor tensor, int first, int second)


cdef inline void start_map(ViewMap* view, Layout source) noexcept:
    cdef int dim
    view.source_ndim, view.ndim = source.ndim, 0
    for dim in range(source.ndim):
        view.shape[dim], view.start[dim] = source.shape[dim], 0


cdef inline int add_axis(ViewMap* view, Py_ssize_t size, int dim, Py_ssize_t step) except -1:
    if view.ndim == MAX_DIMS:
        check_ndim(MAX_DIMS + 1)
    view.axes[view.ndim] = Axis(size, dim, step, -1)
    view.ndim += 1
    return 0


cdef inline int keep_axes(ViewMap* view, int start, int stop) except -1:
    cdef int dim
    for dim in range(start, stop):
        add_axis(view, view.shape[dim], dim, 1)
    return 0


cdef inline Tensor restride(ViewName name, Tensor tensor, ViewMap* view):
    return apply2(view_op(name), tensor, None, pack_map(view))
