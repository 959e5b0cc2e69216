# Part of lowering.pyx: the operators that become operations of the trace when their arrays are
# small. Each rule returns whether it has taken the call. See Note [Elements].

cdef enum:  # elements, up to which a call for each beats one call of a vector loop
    FEW_LIBRARY_CALLS = 4
    FEW_LOOP_CALLS = 2


cdef inline bint is_few(Array array, int most) noexcept:
    return 0 < array.layout.size <= most and is_float(array.layout.dtype_code)


cdef inline int read_all(StepList ir, Array array, Ref* out) except -1:
    return read(ir, array, array.layout, type_of(array.layout.dtype_code), False, out)


cdef bint pointwise_elements(
    StepList ir, Pointwise op, Array first, Array second, Array result
) except -1:
    cdef Ref x[FEW]
    cdef Ref y[FEW]
    cdef Ref out[FEW]
    cdef Layout shape = result.layout
    cdef int code = op.compute_code(first, second), index
    cdef int formula = FORMULAS.get(op.loops.name, NO_FORMULA)
    cdef int kind = -1 if formula == NO_FORMULA else native.formula_kind(formula)
    if shape.size > FEW or not (code == BOOL if kind == native.LOGIC else is_float(code)):
        return False
    if code == BOOL and not (  # an integer would go through a float
        has_cells(first.layout.dtype_code)
        and (second is None or has_cells(second.layout.dtype_code))
    ):
        return False
    if kind == native.LIBRARY and shape.size > FEW_LIBRARY_CALLS:
        return False
    if kind < 0 and (
        shape.size > FEW_LOOP_CALLS or shape.dtype_code != code
        or op.loops.loops[code].function == NULL
    ):
        return False
    cdef int type = type_of(code)
    read(ir, first, shape, type, code == BOOL, x)
    if second is not None:
        read(ir, second, shape, type, code == BOOL, y)
    cdef Trace* trace = tracing(ir)
    if kind >= 0:
        native.map_elements(
            trace, formula, type, shape.size, x, NULL if second is None else &y[0], NULL, out
        )
    else:
        ir.builder.operators.add(op)
        for index in range(shape.size):
            out[index] = native.call_loop(
                trace, type, &op.loops.loops[code], x[index], 0 if second is None else y[index]
            )
    hold(ir, result, out)
    return True


cdef bint where_elements(StepList ir, list operands, Array result) except -1:
    cdef Ref values[4][FEW]
    cdef int type = type_of(result.layout.dtype_code), index
    if not is_few(result, FEW):
        return False
    for index in range(3):
        read(ir, operands[index], result.layout, type, index == 0, values[index])
    native.map_elements(
        tracing(ir), FORMULA_where, type, result.layout.size, values[0], values[1], values[2],
        values[3],
    )
    hold(ir, result, values[3])
    return True


cdef bint reduced_elements(
    StepList ir, Family family, Array source, uint32_t reduced, Array result
) except -1:
    cdef Ref values[MOST_ELEMENTS]
    cdef Ref terms[MOST_ELEMENTS]
    cdef Ref out[MOST_ELEMENTS]
    cdef Py_ssize_t targets[MOST_ELEMENTS]
    cdef Layout layout = source.layout
    cdef int type = type_of(layout.dtype_code), count, index, each
    if not is_few(source, MOST_ELEMENTS if family in (LOGSUMEXP, NORM) else FEW) or (
        result.layout.dtype_code != layout.dtype_code
    ):
        return False
    read_all(ir, source, values)
    find_offsets(0, spread_layout(layout, reduced, sizeof(double)), layout, targets)
    for index in range(result.layout.size):
        count = 0
        for each in range(layout.size):
            if targets[each] == index * <Py_ssize_t>sizeof(double):
                terms[count], count = values[each], count + 1
        if family == LOGSUMEXP:
            out[index] = native.logsumexp_elements(tracing(ir), type, terms, count)
        elif family == NORM:
            out[index] = native.norm_elements(tracing(ir), type, terms, count)
        else:
            out[index] = native.sum_elements(
                tracing(ir), type, terms, count, count if family == MEAN else 1
            )
    hold(ir, result, out)
    return True


cdef bint product_elements(
    StepList ir, Op op, Array left, Array right, bint outer, Array result
) except -1:
    cdef Ref values[3][FEW]
    cdef Layout layout = left.layout
    if not (is_few(left, FEW) and is_few(right, FEW) and is_few(result, FEW)) or (
        layout.ndim > op.core_dims(0) or right.layout.ndim > op.core_dims(1)
    ):
        return False
    cdef int inner = 1 if outer else layout.shape[layout.ndim - 1]
    read_all(ir, left, values[0])
    read_all(ir, right, values[1])
    native.multiply_matrices(
        tracing(ir), type_of(layout.dtype_code), values[0], values[1], values[2],
        layout.size // inner, inner, right.layout.size // inner,
    )
    hold(ir, result, values[2])
    return True


cdef inline bint is_small_matrix(Array matrix) noexcept:
    return matrix.layout.ndim == 2 and is_few(matrix, MOST_ELEMENTS)


cdef bint solved_elements(
    StepList ir, Family family, Array matrix, Array side, object params, Array result
) except -1:
    """A solution, an inverse or a Cholesky factor."""
    cdef Ref a[MOST_ELEMENTS]
    cdef Ref b[MOST_ELEMENTS]
    if not is_small_matrix(matrix) or side is not None and side.layout.ndim > ir.op.core_dims(1):
        return False
    cdef int type = type_of(matrix.layout.dtype_code), n = matrix.layout.shape[0], index
    cdef int columns = result.layout.size // n
    read_all(ir, matrix, a)
    if side is not None:
        read_all(ir, side, b)
    cdef Trace* trace = tracing(ir)
    if family == CHOLESKY:
        native.cholesky_elements(trace, type, a, n)
    elif family == SOLVE_TRIANGULAR:
        native.substitute_elements(trace, type, a, n, b, columns, params[0], params[1])
    else:
        for index in range(n * n if family == INVERSE else 0):
            b[index] = native.constant_of(trace, type, index % (n + 1) == 0)
        native.eliminate_elements(trace, type, a, n, b, columns)
        native.substitute_elements(trace, type, a, n, b, columns, True, False)
    hold(ir, result, &a[0] if family == CHOLESKY else &b[0])
    return True


cdef bint slogdet_elements(StepList ir, Array matrix, list results) except -1:
    cdef Ref a[MOST_ELEMENTS]
    cdef Ref out[2]
    if not is_small_matrix(matrix):
        return False
    read_all(ir, matrix, a)
    native.slogdet_elements(
        tracing(ir), type_of(matrix.layout.dtype_code), a, matrix.layout.shape[0], out
    )
    hold(ir, results[0], &out[0])
    hold(ir, results[1], &out[1])
    return True


cdef bint rearranged_elements(
    StepList ir, Op op, list operands, list indices, object params, Array result
) except -1:
    """An operator that only moves elements, and fills in zeros. Its kernel, run on their numbers,
    says where each goes."""
    cdef Ref values[2 * FEW + 1]
    cdef Ref out[FEW]
    cdef int code = result.layout.dtype_code
    cdef Py_ssize_t count = 1, index
    cdef Array operand, numbers
    cdef double number
    for operand in operands:
        count += operand.layout.size
        if operand.layout.dtype_code != code or not is_few(operand, FEW):
            return False
    if count > 2 * FEW + 1 or not is_few(result, FEW):
        return False
    cdef list numbered = []
    values[0], count = native.constant_of(&ir.builder.trace, type_of(code), 0), 1
    for operand in operands:
        read_all(ir, operand, &values[count])
        numbers = new_array(dense_like(operand.layout, code))
        for index in range(operand.layout.size):
            number, count = count, count + 1
            cast_element(
                <char*>&number, FLOAT64, numbers.data + index * numbers.layout.itemsize, code
            )
        numbered.append(numbers)
    numbers = copy_as(op.kernel_many(tuple(numbered + indices), params), FLOAT64)
    for index in range(result.layout.size):
        out[index] = values[<Py_ssize_t>(<double*>numbers.data)[index]]
    hold(ir, result, out)
    return True


cdef bint pair_as_elements(
    StepList ir, Op op, Array first, Array second, object params, Array result
) except -1:
    if not can_hold(result, MOST_ELEMENTS) or serial_of(result) == serial_of(first):
        return False
    if isinstance(op, Pointwise):
        return pointwise_elements(ir, <Pointwise>op, first, second, result)
    cdef Family family = FAMILIES[op]
    if family == COPY:
        return copy_elements(ir, first, result)
    if family in (SUM, MEAN, LOGSUMEXP, NORM):
        return reduced_elements(ir, family, first, <uint32_t><uint64_t>params, result)
    if family in (MATMUL, OUTER):
        return product_elements(ir, op, first, second, family == OUTER, result)
    if family in (SOLVE, SOLVE_TRIANGULAR, INVERSE, CHOLESKY):
        return solved_elements(ir, family, first, second, params, result)
    return False


cdef bint many_as_elements(
    StepList ir, Op op, list operands, object params, list results
) except -1:
    cdef Family family = FAMILIES[op]
    cdef Array result = results[0]
    if not can_hold(result, FEW):
        return False
    if family == WHERE:
        return where_elements(ir, operands, result)
    if family == SLOGDET:
        return slogdet_elements(ir, operands[0], results)
    if family == INDEX:
        for index in operands[1:]:
            if ir.knows(index):  # so it is no constant
                return False
        return rearranged_elements(ir, op, operands[:1], operands[1:], params, result)
    if family == UNSTRIDE and restride_array(result, params).layout.may_overlap:
        return False
    if family in (UNWINDOW, WINDOW_WRITE) and (
        not same_layout(result.layout, params[0]) or window_array(result, params).layout.may_overlap
    ):
        return False
    if family in (CAT, STACK, UNSTRIDE, UNWINDOW, WINDOW_WRITE, ROLL, REARRANGE):
        return rearranged_elements(ir, op, operands, [], params, result)
    return False
