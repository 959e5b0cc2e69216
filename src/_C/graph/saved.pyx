"""Tensors kept for backward, and old values kept when an array is overwritten.

See Note [Saved outputs] and Note [Snapshots].
"""

cimport cython
from cpython.object cimport PyObject
from cpython.ref cimport Py_INCREF
from libc.stdint cimport uint32_t
from libc.string cimport memcmp, memcpy

from pyautograd._C.graph.history cimport (
    AccumulateGrad, gradient_node, requires_grad, start_history, tensor_on_edge,
)
from pyautograd._C.graph.node cimport Node
from pyautograd._C.graph.state cimport (
    DUAL, OBSERVED, SAVE_HOOKS, GradModes, Level, ThreadState, current, restore_grad_modes,
    set_grad_modes,
)
from pyautograd._C.graph.tensor cimport (
    Dual, Tensor, new_dual, new_tensor, new_wrapper, tensor_extras,
)
from pyautograd._C.kernels.copy cimport copy_as
from pyautograd._C.memory.array cimport (
    HAS_ORIGINAL, INFERENCE, KEEPS_SAVES, SAVED, SHARED_COPY, UNALIGNED, VOLATILE, Array,
    bump_version, counter_of, meta_array, new_array, shared_copy_slot, storage_of, version_of,
    view_array,
)
from pyautograd._C.memory.cpython cimport weak_list
from pyautograd._C.memory.dtypes cimport UINT8
from pyautograd._C.memory.layout cimport Layout, dense_layout, same_type
from pyautograd._C.memory.objects cimport (
    copy_blank, count_nones, free_object, join_slab, keep_in_slab, let_go, nones_in,
    set_deallocator, untrack,
)

from pyautograd._C.memory.array import SLAB


cdef extern from "Python.h":
    void PyObject_ClearWeakRefs(PyObject* instance)

cdef enum:
    SAVED_NONE = -1  # the output_nr of a None
    REFERENCES = 10  # the fields that `free_saved` lets go of


cdef inline size_t counter_id(Array array) noexcept:
    return (<Array>counter_of(array)).stamp >> 32


@cython.final
cdef class SavedVariable:
    """A tensor that a node keeps for its backward."""

    def __init__(self):
        raise RuntimeError("creating a SavedTensor from Python is forbidden: only nodes save them")

    cdef Tensor load(self, ThreadState state, Node owner):
        """The tensor with its history. `owner` is the node that saved it."""
        cdef Array array = self.array
        cdef Tensor tensor, inner = self.inner
        cdef Node node = owner if self.is_output else self.node
        cdef Dual dual = self.dual
        if self.released:
            refuse_released(owner)
        if self.layout is None:
            if self.output_nr != SAVED_NONE:
                raise RuntimeError("this saved tensor was never set, or the collector cleared it")
            return None
        if self.unpack_hook is not None:
            array = unpack_with_hook(self, state, owner)
        elif version_of(array) != self.version:
            array = values_at(array, self.version)
            if array is None or inner is not None and not self.constant_inner:
                refuse_changed(state, owner, self, self.array)
            if inner is not None:
                inner = new_tensor(array)
        if self.original is not None and self.original.array is array:
            tensor = self.original
        elif inner is None:
            tensor = tensor_on_edge(array, node, self.output_nr)
        elif self.level is None or not self.level.active:
            tensor, dual = inner, None
        else:
            tensor = new_wrapper(self.level, inner, array)
            if node is not None:
                start_history(tensor, node, self.output_nr)
        if dual is not None and dual.tangent is not None and tensor.extras is None:
            tensor_extras(tensor).dual = new_dual(dual.tangent, dual)
        if state.modes & OBSERVED:
            for observer in state.observers:
                observer.unpacked(self, tensor)
        return tensor

    cdef int pack(self, ThreadState state, Tensor tensor, pack_hook, unpack_hook) except -1:
        cdef Array array = self.array
        cdef uint32_t version = version_of(array)
        cdef GradModes before = set_grad_modes(state, False, state.forward_enabled)
        try:
            packed = pack_hook(tensor)
        finally:
            restore_grad_modes(state, before)
        if version_of(array) != version:
            raise RuntimeError(
                "A saved tensor pack hook is modifying its input in place, which would change "
                "the values that backward needs; work on a clone"
            )
        self.packed, self.unpack_hook, self.counter = packed, unpack_hook, counter_id(array)
        self.original = None
        self.array = None
        return 0

    cdef int release(self) except -1:
        self.released = self.layout is not None
        self.array = self.original = self.node = self.note = None
        if not (self.inner is None and self.dual is None and self.unpack_hook is None):
            self.inner = self.dual = self.packed = self.unpack_hook = None
        return 0

    @property
    def has_hooks(self):
        return self.unpack_hook is not None

    @property
    def data(self):
        """What is stored: the pack hook's result, or the values without their history."""
        if self.unpack_hook is not None:
            return self.packed
        return (
            self.inner if self.inner is not None or self.array is None else new_tensor(self.array)
        )

    def register_hooks(self, pack_hook, unpack_hook):
        """Store `pack_hook(tensor)` in place of the tensor; `unpack_hook` gives it back."""
        if not callable(pack_hook) or not callable(unpack_hook):
            raise TypeError("register_hooks takes two callables, pack and unpack")
        if self.released:
            raise RuntimeError(
                "hooks cannot be registered on a saved tensor after it has been freed"
            )
        if self.layout is None:
            raise RuntimeError("registering hooks on a saved None is forbidden")
        if self.unpack_hook is not None:
            raise RuntimeError("this saved tensor's hooks have already been set")
        if self.inner is not None:
            raise RuntimeError("tensors saved inside a func transform cannot take hooks")
        if version_of(self.array) != self.version:
            refuse_changed(current(), None, self, self.array)
        self.pack(current(), new_tensor(self.array), pack_hook, unpack_hook)

    def unpack(self):
        """The saved tensor. A saved output has its history only when its node unpacks it."""
        return self.load(current(), None)


cdef void free_saved(PyObject* saved) noexcept:
    cdef int nones = 0
    untrack(saved)
    if weak_list(saved) != NULL:
        PyObject_ClearWeakRefs(saved)
    let_go(<PyObject*>(<SavedVariable>saved).layout, &nones)
    let_go(<PyObject*>(<SavedVariable>saved).array, &nones)
    let_go(<PyObject*>(<SavedVariable>saved).original, &nones)
    let_go(<PyObject*>(<SavedVariable>saved).node, &nones)
    let_go(<PyObject*>(<SavedVariable>saved).inner, &nones)
    let_go(<PyObject*>(<SavedVariable>saved).level, &nones)
    let_go(<PyObject*>(<SavedVariable>saved).dual, &nones)
    let_go(<PyObject*>(<SavedVariable>saved).packed, &nones)
    let_go(<PyObject*>(<SavedVariable>saved).unpack_hook, &nones)
    let_go(<PyObject*>(<SavedVariable>saved).note, &nones)
    count_nones(nones)
    free_object(saved)


join_slab(SLAB)
keep_in_slab(SavedVariable)
set_deallocator(SavedVariable, <void*>free_saved)
cdef SavedVariable BLANK = SavedVariable.__new__(SavedVariable)
untrack(<PyObject*>BLANK)  # so that `gc.get_objects` cannot hand it out
assert nones_in(BLANK) == REFERENCES


cdef Array unpack_with_hook(SavedVariable saved, ThreadState state, Node owner):
    result = saved.unpack_hook(saved.packed)
    if not isinstance(result, Tensor):
        raise TypeError(
            f"the output of a saved tensor's unpack_hook is expected to be a Tensor, but got "
            f"{type(result).__name__}"
        )
    cdef Tensor tensor = <Tensor>result
    while tensor.inner is not None and not tensor.level.batches:
        tensor = tensor.inner
    cdef Array array = tensor.array
    if tensor.inner is not None or not same_type(array.layout, saved.layout):
        raise RuntimeError(
            f"an unpack_hook returned a tensor of {array.layout!r}, but the tensor that was "
            f"packed was {saved.layout!r}"
        )
    if counter_id(array) == saved.counter and version_of(array) != saved.version:
        array = values_at(array, saved.version)
        if array is None:
            refuse_changed(state, owner, saved, tensor.array)
    return array


cdef bint is_constant_below(ThreadState state, Level level, Tensor tensor) except -1:
    if tensor.level is level:
        tensor = tensor.inner
    return tensor is None or not (
        tensor.level is not None or state.modes & DUAL or requires_grad(tensor)
    )


cdef SavedVariable saved_array(Array array, uint32_t version, Node node, int output_nr):
    cdef SavedVariable saved = <SavedVariable>copy_blank(
        <PyObject*>BLANK, sizeof(SavedVariable), REFERENCES
    )
    if array is not None:
        saved.array, saved.layout, saved.version = array, array.layout, version
        saved.node, saved.output_nr = node, output_nr
    else:
        saved.output_nr = SAVED_NONE
    return saved


cdef SavedVariable save_tensor(
    ThreadState state, Level level, Tensor tensor, int output_nr, Dual dual
):
    """Save for a node of `level`. `output_nr` is -1 unless the tensor is an output of that node."""
    cdef Array array = tensor.array
    if array.flags & INFERENCE and level is None:
        raise RuntimeError(
            "Inference tensors cannot be saved for backward, since changes to them are not "
            "tracked. Make a clone outside inference_mode and use that."
        )
    cdef SavedVariable saved = saved_array(array, mark_saved(array), None, max(output_nr, 0))
    saved.constant_inner = level is not None and is_constant_below(state, level, tensor)
    saved.dual, saved.is_output = dual, output_nr >= 0
    if tensor.level is not level:
        saved.inner = tensor
        return saved
    saved.inner, saved.level = tensor.inner, level
    if not saved.is_output:
        if requires_grad(tensor):
            saved.node, saved.output_nr = gradient_node(tensor), tensor.output_nr
        if level is None and tensor.node is None and tensor.base is None:
            saved.original = tensor
    if state.modes & SAVE_HOOKS and level is None:
        pack_hook, unpack_hook = state.save_hooks[-1]
        saved.pack(state, tensor, pack_hook, unpack_hook)
    if state.modes & OBSERVED:
        for observer in state.observers:
            observer.saved(saved, tensor)
    return saved


def save_variable(Tensor tensor not None):
    """Save `tensor` as an operator would save its input, under the current hooks."""
    return save_tensor(current(), tensor.level, tensor, -1, None)


cdef int refuse_changed(ThreadState state, Node owner, SavedVariable saved, Array array) except -1:
    cdef Node maker = owner if saved.is_output else saved.node
    origin = ""
    if maker is not None and type(maker) is not AccumulateGrad:
        origin = f", which is output {saved.output_nr} of {maker.label()},"
    user = "backward" if owner is None else owner.label()
    detail = "".join([observer.explain_change(saved) for observer in state.observers])
    raise RuntimeError(
        f"one of the variables needed for gradient computation has been modified by an inplace "
        f"operation: the tensor of shape {array.layout.describe()}{origin} is at version "
        f"{version_of(array)}; expected version {saved.version}, at which {user} saved it. "
        + (detail or "Change a clone instead, or find the line with autograd.detect_anomaly().")
    )


cdef int refuse_released(Node owner) except -1:
    user = "this node" if owner is None else owner.label()
    raise RuntimeError(
        f"Trying to backward through the graph a second time, or to read the saved tensors of "
        f"{user} after they have already been freed. Pass retain_graph=True to the first backward."
    )


cdef enum:
    WORTH_SHARING = 512  # bytes; a smaller copy costs no more than a header for a shared one


def keeps_saves(Tensor tensor not None):
    """Whether a write to this memory preserves what nodes have saved of it."""
    return memory_flags(tensor.array) & KEEPS_SAVES != 0


def kept_values(Tensor tensor not None, uint32_t version):
    """The values that a node saved of `tensor` before it was overwritten, or None."""
    cdef Array values = values_at(tensor.array, version)
    return None if values is None else new_tensor(values)


cdef Array copy_span(Array array):
    """The bytes from the lowest element of `array` to its highest, gaps included."""
    cdef Py_ssize_t nbytes = array.layout.high - array.layout.low
    if array.layout.is_meta:
        return meta_array(dense_layout(UINT8, 1, &nbytes))
    cdef Array span = new_array(dense_layout(UINT8, 1, &nbytes))
    memcpy(span.data, array.data + array.layout.low, nbytes)
    return span


cdef int make_volatile(Array array) except -1:
    cdef Array counter = <Array>counter_of(array), original
    if counter.flags & (SAVED | VOLATILE) == SAVED:
        original = copy_span(storage_of(array))
        original.stamp += version_of(array)
        Py_INCREF(original)
        counter.original = <PyObject*>original
        counter.flags |= HAS_ORIGINAL
        bump_version(array)  # which sends every node that holds this memory to `values_at`
    counter.flags |= VOLATILE
    return 0


cdef Array values_at(Array array, uint32_t version):
    cdef Array counter = <Array>counter_of(array)
    if not counter.flags & HAS_ORIGINAL or version_of(<Array>counter.original) != version:
        return None
    cdef Array original = <Array>counter.original, storage = storage_of(array)
    cdef Py_ssize_t offset = array.data - storage.data - storage.layout.low
    cdef Array values = view_array(original, original.data + offset, array.layout)
    values.flags |= array.flags & UNALIGNED
    return values


cdef Array snapshot(Array array):
    cdef Layout layout = array.layout
    cdef Py_ssize_t nbytes = layout.high - layout.low
    if (
        nbytes < WORTH_SHARING or nbytes > 2 * layout.size * layout.itemsize
        or array.flags & UNALIGNED
    ):
        return copy_as(array, layout.dtype_code)
    cdef char* start = array.data + layout.low
    cdef PyObject** slot = shared_copy_slot(start)
    cdef Array span = None if slot[0] == NULL else <Array>slot[0]
    if span is None or span.layout.high != nbytes or memcmp(span.data, start, nbytes):
        span = copy_span(array)
        span.flags |= SHARED_COPY
        slot[0] = <PyObject*>span
    return view_array(span, span.data - layout.low, layout)
