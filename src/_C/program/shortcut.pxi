# Calls that go from ndarrays and floats, through a program, to ndarrays and floats.
#
# A shortcut has a Pattern for the arguments and one for the result. For `value_and_grad(f)(x, 3)`:
#
#     arguments: (array 0, constant 3)        result: (float 0, array 1)
#
# The leaves of the first are the program's arguments, and those of the second are its results,
# followed by its gradients.

cdef extern from "Python.h":
    ctypedef struct PyFloatObject:
        double ob_fval


cdef enum PatternKind:
    SAME, FLOAT_LEAF, ARRAY_LEAF, SEQUENCE, MAPPING

cdef enum:
    POINTERS_ON_STACK = 64


@cython.final
cdef class Pattern:
    """The form of a value. `position` makes it a leaf, and `children` a container."""

    cdef PatternKind kind
    cdef object example  # the constant, the keys of a dict, or the dtype of an array
    cdef type cls
    cdef tuple children
    cdef int position    # -1 for an array or a float that the program has no place for
    cdef Layout layout
    cdef int type_number
    cdef public bint may_copy  # the function sees only a copy of this array, whatever its strides

    def __cinit__(self, example, position=None, tuple children=None):
        self.cls, self.children = type(example), children
        self.position = -1 if position is None else position
        if children is not None:
            if self.cls not in (tuple, list, dict) or len(children) != len(example):
                raise TypeError("a pattern's container must be a tuple, a list or a dict")
            self.children = tuple([<Pattern?>child for child in children])
            self.kind = MAPPING if self.cls is dict else SEQUENCE
            self.example = tuple(example) if self.cls is dict else None
        elif position is None:
            self.kind, self.example = SAME, example
        elif isinstance(example, float):
            self.kind, self.layout = FLOAT_LEAF, dense_layout(FLOAT64, 0, NULL)
        else:
            self.kind, self.example = ARRAY_LEAF, example.dtype
            self.layout, self.type_number = share_ndarray(example, 0).layout, example.dtype.num

    cdef bint fit(self, list layouts, list narrow) except -1:
        """Whether each leaf has the shape and dtype of the Layout in its position.

        An argument takes those strides. For a result, `narrow` is a list, and gets the positions of
        the floats that the program gives as float32.
        """
        cdef Pattern child
        for child in self.children or ():
            if not child.fit(layouts, narrow):
                return False
        cdef Layout layout = None if self.position < 0 else layouts[self.position]
        if layout is None:
            self.position = -1
            return True
        if narrow is None:
            if not same_type(layout, self.layout):
                return False
            self.layout = layout
            return True
        if self.kind == FLOAT_LEAF and layout.dtype_code == FLOAT32:
            narrow.append(self.position)
        elif layout.dtype_code != self.layout.dtype_code:
            return False
        return layout.size == self.layout.size

    cdef bint match(self, value, char** pointers, list copies) except -1:
        """Whether `value` has this form. If so, `pointers` has the memory of its leaves."""
        cdef Py_ssize_t index
        if type(value) is not self.cls:
            return False
        if self.kind == ARRAY_LEAF:
            return self.match_array(<cnp.ndarray>value, pointers, copies)
        if self.kind == FLOAT_LEAF:
            if self.position >= 0:
                pointers[self.position] = <char*>&(<PyFloatObject*>value).ob_fval
            return True
        if self.kind == SAME:
            return value is self.example or is_same_constant(value, self.example)
        if len(value) != len(self.children):
            return False
        if self.kind == MAPPING:
            if not is_same_constant(tuple(<dict>value), self.example):
                return False
            value = tuple((<dict>value).values())
        elif self.cls is list:
            value = tuple(<list>value)
        if self.cls is not tuple:
            copies.append(value)  # another thread may change the container
        for index in range(len(self.children)):
            if not (<Pattern>self.children[index]).match((<tuple>value)[index], pointers, copies):
                return False
        return True

    cdef bint match_array(self, cnp.ndarray value, char** pointers, list copies) except -1:
        cdef Layout layout = self.layout
        cdef char* data = <char*>cnp.PyArray_DATA(value)
        cdef bint fits = cnp.PyArray_ISALIGNED(value)
        cdef Array copy
        cdef int dim
        if <void*>cnp.PyArray_DESCR(value) != <void*>self.example and value.dtype != self.example:
            return False
        if cnp.PyArray_NDIM(value) != layout.ndim:
            return False
        for dim in range(layout.ndim):
            if cnp.PyArray_DIM(value, dim) != layout.shape[dim]:
                return False
            fits &= layout.shape[dim] < 2 or cnp.PyArray_STRIDE(value, dim) == layout.strides[dim]
        if not fits:
            if not (self.may_copy and layout.contiguous):
                return False
            copy = copy_as(share_ndarray(value, 0), layout.dtype_code)
            copies.append(copy)
            data = copy.data
        if self.position >= 0:
            pointers[self.position] = data
        return True

    cdef object new(self, char** pointers):
        """A new value of this form, whose leaves the program is to fill through `pointers`."""
        cdef Py_ssize_t index
        cdef char* data
        if self.kind == SAME:
            return self.example
        if self.kind == FLOAT_LEAF:
            value = PyFloat_FromDouble(0)
            data = <char*>&(<PyFloatObject*>value).ob_fval
        elif self.kind == ARRAY_LEAF:
            value = cnp.PyArray_SimpleNew(
                self.layout.ndim, <cnp.npy_intp*>self.layout.shape, self.type_number
            )
            data = <char*>cnp.PyArray_DATA(value)
            if self.position < 0:
                memset(data, 0, bytes_in(self.layout))
        else:
            value = PyTuple_New(len(self.children))
            for index in range(len(self.children)):
                child = (<Pattern>self.children[index]).new(pointers)
                Py_INCREF(child)
                PyTuple_SET_ITEM(value, index, child)
            if self.kind == MAPPING:
                return dict(zip(self.example, value))
            return value if self.cls is tuple else list(value)
        if self.position >= 0:
            pointers[self.position] = data
        return value


cdef bint has_nan(char* data, Layout layout) noexcept:
    cdef Py_ssize_t index
    cdef bint found = False
    if layout.dtype_code == FLOAT64:
        for index in range(layout.size):
            found |= (<double*>data)[index] != (<double*>data)[index]
    elif layout.dtype_code == FLOAT32:
        for index in range(layout.size):
            found |= (<float*>data)[index] != (<float*>data)[index]
    return found


@cython.final
cdef class CompiledShortcut:
    """One program, for the calls that its pattern and its guards admit. See `shortcut_to`."""

    cdef Program program
    cdef Pattern arguments, result
    cdef list inputs      # the Layout of each leaf of `arguments`, then of each captured tensor
    cdef list outputs     # a Layout or None for each leaf of `result`
    cdef list narrow      # see `Pattern.fit`
    cdef tuple positions  # of the program's arguments among `inputs`
    cdef tuple captured
    cdef bytes signature  # of those, and of the thread's modes
    cdef StateGuards guards  # of Python state; they take `roots`
    cdef tuple roots
    cdef list conditions
    cdef Array seed       # None without a backward
    cdef Frame spare
    cdef tuple arrays     # that the captured tensors last had, which a call keeps alive
    cdef list spare_list  # an empty one

    cdef object call(self, ThreadState state, tuple args, bint refuses_nan):
        """The result, or None."""
        cdef char* on_stack[POINTERS_ON_STACK]
        cdef Py_ssize_t count = len(self.inputs) + len(self.positions) + 2 * len(self.outputs)
        cdef Array memory
        if count <= POINTERS_ON_STACK:
            return self.call_with(state, args, refuses_nan, on_stack, count)
        memory = new_array(dense_layout(INT64, 1, &count))
        return self.call_with(state, args, refuses_nan, <char**>memory.data, count)

    @cython.boundscheck(False)
    @cython.wraparound(False)
    cdef object call_with(
        self, ThreadState state, tuple args, bint refuses_nan, char** inputs, Py_ssize_t count
    ):
        cdef Py_ssize_t index, leaves = len(self.inputs) - len(self.captured)
        cdef char** arguments = inputs + len(self.inputs)
        cdef char** outputs = arguments + len(self.positions)
        cdef char** seeds = outputs + len(self.outputs)
        cdef Program program = self.program
        cdef list kept = [] if self.spare_list is None else self.spare_list
        cdef tuple arrays
        cdef Array array
        cdef float single
        self.spare_list = None
        memset(inputs, 0, count * sizeof(char*))
        if not self.arguments.match(args, inputs, kept) or not self.guards.holds(self.roots):
            return None
        if self.captured and not has_signature(state, self.captured, self.signature):
            return None
        for index in range(len(self.captured)):
            array = (<Tensor>self.captured[index]).array
            if array.flags & UNALIGNED:
                return None
            if array is not self.arrays[index]:
                self.arrays = tuple(arrays_of(self.captured))
            inputs[leaves + index] = array.data
        arrays = self.arrays  # no-cython-lint
        for index in range(leaves):
            if inputs[index] == NULL:
                raise RuntimeError("a shortcut's pattern lacks one of its arguments")
        if self.conditions and not self.conditions_hold(inputs, leaves):
            return None
        for index in range(len(self.positions)):
            arguments[index] = inputs[<Py_ssize_t>self.positions[index]]

        result = self.result.new(outputs)
        cdef Frame frame = self.spare
        self.spare = None  # another thread may come meanwhile
        if frame is None:
            frame = new_frame(program.slots, program.forward, program.backward)
        cdef int status = program.forward.run_raw(frame, arguments, outputs)
        cdef Py_ssize_t first_slope = 0
        if status == FINISHED and self.seed is not None:
            first_slope, seeds[0] = len(program.forward.results), self.seed.data
            status = program.backward.run_raw(frame, seeds, outputs + first_slope)
        self.spare = frame
        if not kept:
            self.spare_list = kept
        for index in range(first_slope, len(self.outputs) if refuses_nan else 0):
            if status == FINISHED and outputs[index] != NULL and (
                has_nan(outputs[index], <Layout>self.outputs[index])
            ):
                return None
        for index in self.narrow:
            memcpy(&single, outputs[index], sizeof(float))
            (<double*>outputs[index])[0] = single
        return result if status == FINISHED else None

    cdef bint conditions_hold(self, char** inputs, Py_ssize_t count) except -1:
        tensors = tuple([
            new_tensor(foreign_array(self, inputs[index], self.inputs[index], READ_ONLY))
            for index in range(count)
        ])
        return all([condition(tensors) for condition in self.conditions])


seal(CompiledShortcut)


def shortcut_to(
    BoundSegment bound not None, tuple tensors not None, Pattern arguments not None,
    make_result, bint differentiates, StateGuards guards not None, tuple roots not None,
    list conditions not None,
):
    """A shortcut to the program that `bound(*tensors)` runs, or None if there can be none.

    `arguments` must have a leaf for each of `tensors`. `make_result` gives the other Pattern, from
    the position of each tensor's gradient, or -1. If `differentiates`, there are gradients, of the
    first result.
    """
    cdef CompiledShortcut shortcut = CompiledShortcut.__new__(CompiledShortcut)
    cdef tuple everything = tensors + bound.extra
    cdef tuple given = tuple([everything[position] for position in bound.positions])
    cdef ThreadState thread = current()
    cdef Program program = None
    cdef GradModes before = set_grad_modes(
        thread, differentiates or thread.grad_enabled, thread.forward_enabled
    )
    try:
        if can_run(thread, given):
            program = bound.segment.program_for(signature_in(thread, given), given)
    finally:
        restore_grad_modes(thread, before)
    if program is None:
        return None
    cdef Py_ssize_t count = len(program.forward.results)
    cdef list places = program.forward.results[:]
    if differentiates:
        if program.seeded != b"\x01" + bytes(count - 1):
            return None
        layout = (<Place>program.backward.arguments[0]).layout
        if layout.size != 1:
            return None
        shortcut.seed = copy_as(number_array(1), layout.dtype_code)
        places += program.backward.results
    slopes = {at: count + index for index, at in enumerate(bound.positions) if differentiates}
    shortcut.result = <Pattern?>make_result(
        [slopes.get(index, -1) for index in range(len(tensors))]
    )
    shortcut.inputs = [(<Tensor?>tensor).array.layout for tensor in everything]
    shortcut.outputs = [None if place is None else (<Place>place).layout for place in places]
    shortcut.narrow = []
    if not (
        arguments.fit(shortcut.inputs, None)
        and shortcut.result.fit(shortcut.outputs, shortcut.narrow)
    ):
        return None
    shortcut.program, shortcut.arguments = program, arguments
    shortcut.positions, shortcut.captured = bound.positions, bound.extra
    shortcut.arrays = tuple(arrays_of(bound.extra))
    shortcut.signature = signature_in(thread, bound.extra)
    shortcut.guards, shortcut.roots, shortcut.conditions = guards, roots, conditions
    return shortcut


cdef class CompiledShortcuts:
    """A callable that tries its shortcuts, and then its method `_call_slowly(args, kwargs)`."""

    cdef tuple entries
    cdef object unless  # a context variable that rules them out while it is true
    cdef public bint _has_warned  # of a NaN, so that one need not take the slow path

    def _set_shortcuts(self, tuple shortcuts not None, unless):
        for each in shortcuts:
            if type(each) is not CompiledShortcut:
                raise TypeError(f"expected a CompiledShortcut, but got {type(each).__name__}")
        self.entries, self.unless = shortcuts, unless

    def __call__(self, *args, **kwargs):
        cdef ThreadState state = current()
        if self.entries and not kwargs and not state.modes and not get_value(self.unless):
            for shortcut in self.entries:
                try:
                    result = (<CompiledShortcut>shortcut).call(state, args, not self._has_warned)
                except Exception:  # A kernel's. The slow path raises it again, or records anew.
                    continue
                if result is not None:
                    return result
        return self._call_slowly(args, kwargs)
