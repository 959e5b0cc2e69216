# Ufuncs and Python's operators on arrays, with NumPy's promotion.

cdef enum:  # how an operand counts in promotion: a dtype code, or one of these
    WEAK_INT = DTYPE_COUNT
    WEAK_FLOAT, WEAK_COMPLEX, KIND_COUNT, OTHER

cdef enum:  # Ufunc.plans, apart from dtype codes
    UNPLANNED = -1
    NO_OPERATOR = -2


cdef inline Tensor operand(object value, int* kind):
    """The common operands, as tensors. For any other, None and the kind OTHER."""
    cdef Tensor tensor = None
    cdef int overflow = 0
    if type(value) is ndarray:
        kind[0] = (<ndarray>value).tensor.array.layout.dtype_code
        return (<ndarray>value).tensor
    if type(value) is float:
        kind[0] = WEAK_FLOAT
        return number_tensor(value)
    if type(value) is int:
        PyLong_AsLongLongAndOverflow(value, &overflow)
        kind[0] = OTHER if overflow else WEAK_INT
        return None if overflow else number_tensor(value)
    if type(value) is real_ndarray:
        tensor = borrowed(value)
    elif type(value) is float64 or type(value) is bool or type(value) is complex:
        tensor = operand_or_none(value)
    elif isinstance(value, real_ndarray) and hasattr(type(value), "_is_stand_in"):
        tensor = borrowed(value)
    if tensor is None:
        kind[0] = OTHER
    else:
        kind[0] = WEAK_COMPLEX if type(value) is complex else tensor.array.layout.dtype_code
    return tensor


cdef inline bint fits(Tensor number, int code) noexcept:
    """Whether an integer dtype holds this Python int."""
    cdef int64_t value = (<int64_t*>number.array.data)[0]
    cdef int bits = 8 * itemsize_of(code)
    if INT8 <= code <= INT64:
        return value >> (bits - 1) in (0, -1)
    return value >= 0 and value >> 1 >> (bits - 1) == 0


cdef inline Tensor in_dtype(Tensor tensor, int code):
    """A number is left as it is, for an operator takes it in the other operand's dtype."""
    if tensor.array.layout.dtype_code == code or tensor.array.flags & NUMBER:
        return tensor
    return cast(tensor, code)


cdef inline int check_broadcast(Layout first, Layout second) except -1:
    cdef int back
    cdef Py_ssize_t left, right
    for back in range(1, 1 + min(first.ndim, second.ndim) if first is not second else 0):
        left, right = first.shape[first.ndim - back], second.shape[second.ndim - back]
        if left != right and left != 1 and right != 1:
            raise ValueError(
                "operands could not be broadcast together with shapes "
                f"{as_tuple(first.ndim, first.shape)} {as_tuple(second.ndim, second.shape)}"
            )
    return 0


cdef bint is_squaring(object base, object exponent) except -1:
    """Whether NumPy's `**` would call `square`, which has another dtype for booleans."""
    return type(exponent) is int and exponent == 2 and type(base) is ndarray and not is_scalar(base)


@cython.final
cdef class Ufunc:
    """One of NumPy's ufuncs, on arrays. Creating it also routes the real one's calls to it.

    `operators` maps kinds of dtype, such as "fc", to the primitive that computes NumPy's loop for
    operands of one such dtype. Keywords and other dtypes take the slow path.
    """

    cdef void* call  # the vectorcall entry
    cdef readonly object ufunc
    cdef int arity
    cdef tuple operators  # by dtype code
    cdef Op on_doubles  # for float64 operands of one layout, which need no checks
    cdef bint is_power
    cdef bint is_matmul
    cdef signed char plans[KIND_COUNT][KIND_COUNT]  # the loop's dtype, by the operands' kinds

    def __cinit__(self, ufunc, dict operators not None):
        cdef int first, second
        cdef list by_code = [None] * DTYPE_COUNT
        for kinds, op in operators.items():
            for first in range(DTYPE_COUNT):
                if dtype_of(first).numpy.kind in kinds:
                    by_code[first] = <Op?>op
        self.call, self.ufunc, self.operators = <void*>call_ufunc, ufunc, tuple(by_code)
        self.arity = ufunc.nin
        self.is_power, self.is_matmul = ufunc is np.power, ufunc is np.matmul
        if not self.is_power and any([loop.startswith("dd-") for loop in ufunc.types]):
            self.on_doubles = by_code[FLOAT64]
        for first in range(KIND_COUNT):
            for second in range(KIND_COUNT):
                self.plans[first][second] = UNPLANNED
        UFUNCS[ufunc] = self

    def __getattr__(self, name):
        return slow.ufunc_member(self.ufunc, name)

    def __repr__(self):
        return repr(self.ufunc)

    def __reduce__(self):
        return self.ufunc.__name__

    cdef inline int loop_code(self, int first, int second) except -3:
        if first == OTHER or second == OTHER:
            return NO_OPERATOR
        if self.plans[first][second] == UNPLANNED:
            self.plan(first, second)
        return self.plans[first][second]

    cdef int plan(self, int first, int second) except -1:
        kinds = [dtype_of(each).numpy for each in range(DTYPE_COUNT)] + [int, float, complex]
        given = (kinds[first], kinds[second])[:self.arity] + (None,) * self.ufunc.nout
        loop = self.ufunc.resolve_dtypes(given)[:self.arity]
        cdef int code = code_of_numpy(loop[0]) if loop[0] == loop[self.arity - 1] else -1
        if code < 0 or self.operators[code] is None and not (self.is_matmul and code != BOOL):
            code = NO_OPERATOR
        self.plans[first][second] = code
        return 0

    cdef inline object unary(self, object value):
        cdef int kind, code
        cdef Tensor tensor = operand(value, &kind)
        code = self.loop_code(kind, 0)
        if code == NO_OPERATOR or tensor.array.flags & NUMBER:
            if (kind == WEAK_FLOAT or kind == WEAK_INT) and not current().modes:
                result = self.ufunc(value)
                if type(result) is float64:
                    return wrap(new_tensor(copy_as(number_tensor(float(result)).array, FLOAT64)), 1)
                return slow.as_result(result)
            return slow.call_ufunc(self, (value,))
        return computed(apply2(<Op>self.operators[code], in_dtype(tensor, code), None, None))

    cdef inline object binary(self, object left, object right, bint is_operator):
        if type(left) is ndarray and type(right) is ndarray and self.on_doubles is not None and (
            (<ndarray>left).tensor.array.layout is (<ndarray>right).tensor.array.layout
            and (<ndarray>left).tensor.array.layout.dtype_code == FLOAT64
        ):
            return computed(
                apply2(self.on_doubles, (<ndarray>left).tensor, (<ndarray>right).tensor, None)
            )
        return self.promoting(left, right, is_operator)

    cdef object promoting(self, object left, object right, bint is_operator):
        cdef int first_kind, second_kind
        cdef Tensor first = operand(left, &first_kind), second = operand(right, &second_kind)
        cdef int code = self.loop_code(first_kind, second_kind)
        if code == NO_OPERATOR or first.array.flags & second.array.flags & NUMBER or (
            not is_inexact(code) and (
                first_kind == WEAK_INT and not fits(first, code)
                or second_kind == WEAK_INT and not fits(second, code)
            )
        ):
            if is_operator and slow.defers_to(self.ufunc, left, right):
                return NotImplemented
            return slow.call_ufunc(self, (left, right))
        if first_kind != code:
            if first_kind == BOOL and self.is_power and is_operator and is_squaring(left, right):
                return UFUNCS[np.square](left)
            first = in_dtype(first, code)
        if second_kind != code:
            second = in_dtype(second, code)
        if self.is_matmul:
            return computed(product(first, second))
        check_broadcast(first.array.layout, second.array.layout)
        if self.is_power and is_inexact(code):
            return computed(power(first, second))
        return computed(apply2(<Op>self.operators[code], first, second, None))

    cdef object in_place(self, ndarray target, object other):
        if target.is_scalar:
            return self.binary(target, other, True)
        cdef Layout layout = target.tensor.array.layout
        cdef int kind
        cdef Tensor second = operand(other, &kind)
        if (
            self.loop_code(layout.dtype_code, kind) != layout.dtype_code or self.is_power
            or self.is_matmul
            or kind == WEAK_INT
            and not (is_inexact(layout.dtype_code) or fits(second, layout.dtype_code))
            or not broadcasts_to(second.array.layout, layout)
        ):
            return slow.store(target, self.binary(target, other, False), self.ufunc)
        check_target(target, second)
        update(
            <Op>self.operators[layout.dtype_code], target.tensor,
            in_dtype(second, layout.dtype_code)
        )
        return target


cdef Tensor product(Tensor first, Tensor second):
    try:
        return matrix_product(first, second)
    except RuntimeError as error:
        raise ValueError(*error.args) from None


cdef object call_ufunc(Ufunc self, PyObject** args, size_t flagged_count, PyObject* keywords):
    cdef Py_ssize_t count = PyVectorcall_NARGS(flagged_count), i
    if keywords == NULL and count == self.arity == 1:
        return self.unary(<object>args[0])
    if keywords == NULL and count == self.arity == 2:
        return self.binary(<object>args[0], <object>args[1], False)
    named = {} if keywords == NULL else {
        name: <object>args[count + i] for i, name in enumerate(<tuple>keywords)
    }
    return slow.call_with_keywords(self.ufunc, [<object>args[i] for i in range(count)], named)


UFUNCS = {}  # ours, by NumPy's
cdef Ufunc ADD, SUBTRACT, MULTIPLY, DIVIDE, POWER, MATMUL, NEGATIVE
cdef tuple COMPARISONS


def connect(slow_paths):
    """Take the slow paths, and the Ufuncs behind the compiled operators, which must exist."""
    global slow, ADD, SUBTRACT, MULTIPLY, DIVIDE, POWER, MATMUL, NEGATIVE, COMPARISONS
    slow = slow_paths
    ADD, SUBTRACT, MULTIPLY, DIVIDE, POWER, MATMUL, NEGATIVE = map(UFUNCS.__getitem__, (
        np.add, np.subtract, np.multiply, np.divide, np.power, np.matmul, np.negative
    ))
    COMPARISONS = tuple(map(UFUNCS.__getitem__, (  # in the order of Py_LT to Py_GE
        np.less, np.less_equal, np.equal, np.not_equal, np.greater, np.greater_equal
    )))


def operate(Ufunc ufunc not None, left, right):
    """A binary operator, which may return NotImplemented."""
    return ufunc.binary(left, right, True)


def operate_in_place(Ufunc ufunc not None, ndarray target not None, other):
    """An augmented assignment."""
    return ufunc.in_place(target, other)
