"""The linear algebra of inner loops: systems, inverses, Cholesky factors and log-determinants.

The params of an operator that can fail are the name for its error. Rules pass None instead, so
that a singular matrix gives inf or NaN for its own derivative and spares the rest of its batch.
"""

cimport cython

from pyautograd._C.dispatch.apply cimport apply2, apply_many
from pyautograd._C.dispatch.levels cimport is_differentiated
from pyautograd._C.dispatch.op cimport BROADCASTS, FIRST, JOINT, OTHERS, RESULT, Op, OpNode
from pyautograd._C.dispatch.view_map cimport insert_dims
from pyautograd._C.graph.history cimport requires_grad
from pyautograd._C.graph.state cimport DRY_RUN, ON_META, ThreadState, current
from pyautograd._C.graph.tensor cimport WRAPPED, Tensor, new_tensor
from pyautograd._C.kernels.linalg cimport (
    SMALL, cholesky_array, inverse_array, reusable_factors, slogdet_arrays, solve_arrays,
    solve_factored_arrays, solve_triangular_arrays,
)
from pyautograd._C.memory.array cimport Array, meta_array
from pyautograd._C.memory.dtypes cimport FLOAT32, INT64, dtype_of, is_complex
from pyautograd._C.memory.layout cimport Layout, dense_layout, dense_like
from pyautograd._C.ops.matmul cimport adjoint, outer_product, product, swap_last
from pyautograd._C.ops.pointwise.core cimport conjugate

from pyautograd._C import callbacks
from pyautograd._C.dispatch.export import export
from pyautograd._C.ops.manipulation import tril, triu

SlogdetResult = callbacks.return_types.SlogdetResult


cdef int require_matrices(str name, Layout layout, bint square) except -1:
    if layout.ndim < 2:
        raise RuntimeError(
            f"{name} needs a tensor of at least 2 dimensions, but got shape {layout.describe()}"
        )
    if square and layout.shape[layout.ndim - 1] != layout.shape[layout.ndim - 2]:
        raise RuntimeError(f"{name} needs square matrices, but got shape {layout.describe()}")
    if layout.dtype_code < FLOAT32:
        raise RuntimeError(
            f"{name} needs a float32, float64 or complex tensor, but got "
            f"{dtype_of(layout.dtype_code)}"
        )
    return 0


cdef int require_system(str name, Layout A, Layout B, int dims, int matched) except -1:
    """`B` has `dims` dimensions besides its batch, and the `matched`-th from the right fits `A`."""
    require_matrices(name, A, True)
    if A.dtype_code != B.dtype_code:
        raise RuntimeError(
            f"{name} needs operands of the same dtype, but got {dtype_of(A.dtype_code)} and "
            f"{dtype_of(B.dtype_code)}; convert one with .to()"
        )
    if B.ndim < dims or B.shape[B.ndim - matched] != A.shape[A.ndim - 1]:
        raise RuntimeError(
            f"{name}: incompatible shapes {A.describe()} and {B.describe()} for the equation "
            + ("A @ X = B" if matched == dims else "X @ A = B")
            + (", in which B must be a matrix" if B.ndim < dims == 2 else "")
        )
    return 0


def check_matrices(str name, Tensor A not None):
    """Refuse all but matrices of a dtype that LAPACK has."""
    require_matrices(name, A.array.layout, False)


def check_square(str name, Tensor A not None):
    """Refuse all but square matrices of a dtype that LAPACK has."""
    require_matrices(name, A.array.layout, True)


def check_system(str name, Tensor A not None, Tensor B not None, bint left=True):
    """Refuse matrices that do not fit `A @ X = B`, or `X @ A = B` if not `left`."""
    require_system(name, A.array.layout, B.array.layout, 2, 2 if left else 1)


cpdef Tensor lower_half(Tensor matrices):
    """The lower triangle, with its diagonal halved."""
    return (tril(matrices) + tril(matrices, -1)) * 0.5


cdef class Solve(Op):
    cdef int side_dims

    cdef Array kernel(self, Array first, Array second, object params):
        require_system("linalg.solve", first.layout, second.layout, self.side_dims, self.side_dims)
        return solve_arrays(params, first, second, self.side_dims)

    cdef Tensor again(self, OpNode call, Tensor A, Tensor B, bint transposed):
        """Solve for `B` with the call's matrix `A`, which may have been `transposed`."""
        return apply2(self, A, B, None)

    cdef Tensor part_read(self, Tensor matrices, object params):
        return matrices

    cdef tuple vjp_all(self, OpNode call, tuple grads, bytes needed):
        cdef Tensor A = call.input(0), grad_A
        cdef Tensor grad_B = self.again(call, adjoint(A), grads[0], True)
        if not needed[0]:
            return None, grad_B
        cdef Tensor left = grad_B, right = conjugate(call.result(0))
        cdef Layout layout = A.array.layout
        cdef bint negates_first = left.array.layout.size <= layout.size  # whichever is smaller
        if negates_first:
            left = -left
        if layout.ndim == 2 and right.array.layout.ndim > self.side_dims and layout.size:
            # A matrix that a whole batch shares gets one long product, not one for each element.
            if self.side_dims == 2:
                left, right = swap_last(left), swap_last(right)
            left, right = left.reshape(-1, layout.shape[0]), right.reshape(-1, layout.shape[0])
            grad_A = product(swap_last(left), 2, right, 2)
        elif self.side_dims == 1:
            grad_A = outer_product(left, right)
        else:
            grad_A = product(left, 2, swap_last(right), 2)
        if not negates_first:
            grad_A = -grad_A
        return self.part_read(grad_A, call.params), grad_B if needed[1] else None

    cdef object jvp_all(self, OpNode call, tuple tangents):
        cdef Tensor change = tangents[1], moved
        if tangents[0] is not None:
            moved = self.part_read(tangents[0], call.params)
            moved = product(moved, 2, call.result(0), self.side_dims)
            change = -moved if change is None else change - moved
        return self.again(call, call.input(0), change, False)

    cdef int core_dims(self, int index) noexcept:
        return self.side_dims if index else 2


@cython.final
cdef class SolveFactored(Solve):
    """Also takes the matrix's factors and pivots, as constants, so that its rules reuse them.

    The params say whether they are those of its adjoint.
    """

    cdef object kernel_many(self, tuple arrays, object params):
        cdef Array A, B
        A, B, factors, pivots = arrays
        require_system("linalg.solve", A.layout, B.layout, self.side_dims, self.side_dims)
        return solve_factored_arrays(A, B, self.side_dims, factors, pivots, params)

    cdef Tensor again(self, OpNode call, Tensor A, Tensor B, bint transposed):
        return apply_many(self, (A, B, call.input(2), call.input(3)), call.params != transposed)

    cdef tuple vjp_all(self, OpNode call, tuple grads, bytes needed):
        return Solve.vjp_all(self, call, grads, needed) + (None, None)

    cdef int core_dims(self, int index) noexcept:
        return self.side_dims if index == 1 else 1 if index == 3 else 2


@cython.final
cdef class SolveTriangular(Solve):
    """The params are whether the matrix is upper triangular, and whether its diagonal is ones."""

    cdef Array kernel(self, Array first, Array second, object params):
        require_system(self.name, first.layout, second.layout, 2, 2)
        return solve_triangular_arrays(first, second, params[0], params[1])

    cdef Tensor again(self, OpNode call, Tensor A, Tensor B, bint transposed):
        upper, unit_diagonal = call.params
        return apply2(self, A, B, (upper != transposed, unit_diagonal))

    cdef Tensor part_read(self, Tensor matrices, object params):
        cdef int skipped = 1 if params[1] else 0
        return triu(matrices, skipped) if params[0] else tril(matrices, -skipped)


@cython.final
cdef class Inverse(Op):
    cdef Array kernel(self, Array first, Array second, object params):
        require_matrices(self.name, first.layout, True)
        return inverse_array(params, first)

    cdef Tensor vjp(self, OpNode call, Tensor grad, int index):
        cdef Tensor inverse = adjoint(call.result(0))
        return -product(inverse, 2, product(grad, 2, inverse, 2), 2)

    cdef Tensor jvp(self, OpNode call, Tensor tangent, int index):
        cdef Tensor inverse = call.result(0)
        return -product(inverse, 2, product(tangent, 2, inverse, 2), 2)


cpdef Tensor sandwich(Tensor triangular, bint upper, Tensor middle):
    """`inv(triangular) @ H @ inv(triangular).mH`, where `H` is the Hermitian part of `middle`."""
    params = (upper, False)
    middle = apply2(SOLVE_TRIANGULAR, triangular, (middle + adjoint(middle)) * 0.5, params)
    return apply2(SOLVE_TRIANGULAR, triangular, adjoint(middle), params)


@cython.final
cdef class Cholesky(Op):
    """The rules are those of Murray, "Differentiation of the Cholesky decomposition"."""

    cdef Array kernel(self, Array first, Array second, object params):
        require_matrices(self.name, first.layout, True)
        return cholesky_array(self.name, first)

    cdef Tensor vjp(self, OpNode call, Tensor grad, int index):
        cdef Tensor upper = adjoint(call.result(0))
        grad = product(upper, 2, tril(grad), 2)
        return sandwich(upper, True, lower_half(grad))

    cdef Tensor jvp(self, OpNode call, Tensor tangent, int index):
        cdef Tensor lower = call.result(0)
        return product(lower, 2, lower_half(sandwich(lower, False, tangent)), 2)


@cython.final
cdef class Slogdet(Op):
    cdef object kernel_many(self, tuple arrays, object params):
        cdef Array matrices = <Array?>arrays[0]
        require_matrices(self.name, matrices.layout, True)
        return slogdet_arrays(matrices)

    cdef tuple vjp_all(self, OpNode call, tuple grads, bytes needed):
        cdef Tensor scale = grads[1], turn
        if grads[0] is not None and is_complex(call.input_layout(0).dtype_code):
            turn = (conjugate(call.result(0)) * grads[0]).imag * 1j
            scale = turn if scale is None else scale + turn
        if scale is None:
            return (None,)
        cdef Tensor A = call.input(0)
        if scale.array.layout.ndim:
            scale = insert_dims(scale, scale.array.layout.ndim, 2, 1)
            if not is_differentiated(scale):  # A matrix that the loss does not use may be singular.
                A = A.where(scale != 0, A.new_ones(A.shape[-1]).diag())
        return (scale * apply2(INVERSE, adjoint(A), None, None),)

    cdef object jvp_all(self, OpNode call, tuple tangents):
        change = (apply2(INVERSE, swap_last(call.input(0)), None, None) * tangents[0]).sum((-2, -1))
        if not is_complex(call.input_layout(0).dtype_code):
            return None, change
        return call.result(0) * (change.imag * 1j), change.real


cdef Op system(Solve op, str name, str node_name, int side_dims):
    cdef unsigned char saves = FIRST | OTHERS if isinstance(op, SolveFactored) else FIRST
    op.side_dims, op.saves[0], op.saves[1] = side_dims, saves | RESULT, saves
    return op.define(name, node_name, JOINT | BROADCASTS)


cdef Op of_matrix(Op op, str name, str node_name, unsigned char saves, unsigned int traits):
    op.saves[0] = saves
    return op.define(name, node_name, traits)


cdef Op SOLVE = system(Solve(), "linalg.solve", "LinalgSolveExBackward0", 2)
cdef Op SOLVE_VECTOR = system(Solve(), "linalg.solve_vector", "LinalgSolveExBackward0", 1)
cdef Op FACTORED = system(SolveFactored(), "linalg.solve_factored", "LinalgSolveExBackward0", 2)
cdef Op FACTORED_VECTOR = system(
    SolveFactored(), "linalg.solve_factored_vector", "LinalgSolveExBackward0", 1
)
cdef Op SOLVE_TRIANGULAR = system(
    SolveTriangular(), "linalg.solve_triangular", "LinalgSolveTriangularBackward0", 2
)
cdef Op INVERSE = of_matrix(Inverse(), "linalg.inv", "LinalgInvExBackward0", RESULT, 0)
cdef Op CHOLESKY = of_matrix(Cholesky(), "linalg.cholesky", "LinalgCholeskyExBackward0", RESULT, 0)
cdef Op SLOGDET = of_matrix(Slogdet(), "linalg.slogdet", "LinalgSlogdetBackward0", FIRST, JOINT)
cdef Op COMPLEX_SLOGDET = of_matrix(
    Slogdet(), "linalg.complex_slogdet", "LinalgSlogdetBackward0", FIRST | RESULT, JOINT
)


cdef bint holds_vectors(Layout A, Layout B) noexcept:
    cdef int dim
    if B.ndim != A.ndim - 1:
        return B.ndim == 1
    for dim in range(B.ndim):
        if B.ndim > 1 and B.shape[dim] != A.shape[dim]:
            return False
    return True


cdef tuple dry_factors(Layout A):
    """Meta arrays in place of the factors and pivots that a real run would save."""
    if A.shape[0] <= SMALL:
        return None
    return meta_array(dense_like(A, A.dtype_code)), meta_array(dense_layout(INT64, 1, A.shape))


cdef Tensor solve_left(Tensor A, Tensor B, bint vectors, str name):
    cdef ThreadState state = current()
    cdef tuple found
    # Factorising is no operator, so it is for plain tensors that nothing observes.
    if (
        A.array.layout.ndim == 2 and state.grad_enabled
        and <int>state.modes in (0, DRY_RUN | ON_META)
        and not (A.flags | B.flags) & WRAPPED and (requires_grad(A) or requires_grad(B))
    ):
        found = dry_factors(A.array.layout) if state.modes else reusable_factors(A.array)
        if found is not None:
            return apply_many(
                FACTORED_VECTOR if vectors else FACTORED,
                (A, B, new_tensor(found[0]), new_tensor(found[1])), False,
            )
    return apply2(SOLVE_VECTOR if vectors else SOLVE, A, B, name)


cdef Tensor solve_either(Tensor A, Tensor B, bint left, str name):
    if left:
        return solve_left(A, B, holds_vectors(A.array.layout, B.array.layout), name)
    require_system("linalg.solve", A.array.layout, B.array.layout, 2, 1)
    return swap_last(solve_left(swap_last(A), swap_last(B), False, name))


@export(function=False, tensors=2)
def solve(Tensor A not None, Tensor B not None, *, bint left=True):
    """Solve `A @ X = B`, or `X @ A = B` if not `left`, for a square `A`. Batches broadcast.

    `B` holds vectors if it has one dimension, or the shape of `A` without its last.
    """
    return solve_either(A, B, left, "linalg.solve")


def solve_or_inf(Tensor A not None, Tensor B not None, bint left):
    """`solve`, with inf or NaN for a singular matrix in place of the error."""
    return solve_either(A, B, left, None)


@export(function=False, tensors=2)
def solve_triangular(
    Tensor input not None, Tensor B not None, *, bint upper, bint left=True,
    bint unitriangular=False,
):
    """Solve `input @ X = B`, or `X @ input = B` if not `left`, from one triangle of `input`.

    With `unitriangular`, the diagonal is not read either, and counts as ones.
    """
    require_system(SOLVE_TRIANGULAR.name, input.array.layout, B.array.layout, 2, 2 if left else 1)
    if left:
        return apply2(SOLVE_TRIANGULAR, input, B, (upper, unitriangular))
    return swap_last(
        apply2(SOLVE_TRIANGULAR, swap_last(input), swap_last(B), (not upper, unitriangular))
    )


@export(function=False, tensors=1)
def inv(Tensor A not None):
    """Return the inverse of a square matrix."""
    require_matrices("linalg.inv", A.array.layout, True)
    return apply2(INVERSE, A, None, "linalg.inv")


def inverse_or_inf(Tensor A not None):
    """`inv`, with inf or NaN for a singular matrix in place of the error."""
    return apply2(INVERSE, A, None, None)


@export(function=False, tensors=1)
def cholesky(Tensor input not None, *, bint upper=False):
    """Return the lower triangular `L` with `L @ L.mH == input`, or `L.mH` if `upper`.

    Only that triangle of `input` is read, and derivatives are taken among Hermitian matrices.
    """
    require_matrices("linalg.cholesky", input.array.layout, True)
    if upper:
        return swap_last(apply2(CHOLESKY, swap_last(input), None, None))
    return apply2(CHOLESKY, input, None, None)


@export(function=False, tensors=1)
def slogdet(Tensor A not None):
    """Return the sign, or complex phase, of the determinant and the logarithm of its magnitude."""
    require_matrices("linalg.slogdet", A.array.layout, True)
    cdef Op op = COMPLEX_SLOGDET if is_complex(A.array.layout.dtype_code) else SLOGDET
    return tuple.__new__(SlogdetResult, apply_many(op, (A,), None))
