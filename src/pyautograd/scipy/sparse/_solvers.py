"""The solution of a sparse system as an operator, and SciPy's solvers behind it."""

from __future__ import annotations

from typing import Any

import numpy as np

import pyautograd as pa
from pyautograd import Tensor
from pyautograd._C.dispatch.primitive import INPUTS, RESULT, Primitive
from pyautograd.scipy._mirror import original
from pyautograd.scipy.sparse._pattern import Pattern, for_each_matrix, product, sampled_outer

# Which system is solved: the caller's, or for a derivative the same matrix or its adjoint.
GIVEN, TANGENT, ADJOINT = "given", "tangent", "adjoint"


class Solver:
    """Solves with the matrices of one pattern. `aids` are operands that the solution ignores."""

    def __init__(self, pattern: Pattern, **options: Any) -> None:
        self.pattern, self.options = pattern, options

    def solve(self, system: str, columns: np.ndarray, values: np.ndarray, *aids: Any) -> np.ndarray:
        raise NotImplementedError


class Direct(Solver):
    """SuperLU. The latest factors serve for as long as the values are the same."""

    _latest: tuple[np.ndarray, Any] | None = None

    def factors(self, values: np.ndarray) -> Any:
        latest = self._latest
        if latest and latest[0].dtype == values.dtype and np.array_equal(latest[0], values):
            return latest[1]
        matrix = self.pattern.filled(values).tocsc()
        matrix.indices, matrix.indptr = (x.astype(np.intc) for x in (matrix.indices, matrix.indptr))
        factors = original("scipy.sparse.linalg.splu")(matrix, **self.options)
        self._latest = values.copy(), factors
        return factors

    def solve(self, system: str, columns: np.ndarray, values: np.ndarray, *aids: Any) -> np.ndarray:
        return self.factors(values).solve(columns, "H" if system == ADJOINT else "N")


class Triangular(Solver):
    def solve(self, system: str, columns: np.ndarray, values: np.ndarray, *aids: Any) -> np.ndarray:
        matrix, lower = self.pattern.filled(values), self.options["lower"]
        matrix = (matrix.T.conj() if system == ADJOINT else matrix).tocsr()
        matrix.indices, matrix.indptr = (x.astype(np.intc) for x in (matrix.indices, matrix.indptr))
        solve = original("scipy.sparse.linalg.spsolve_triangular")
        return solve(matrix, columns, lower=bool(lower) != (system == ADJOINT))


class Iterative(Solver):
    """A Krylov method. Its aids are the first guess and the values of the preconditioner."""

    def __init__(self, pattern: Pattern, name: str, preconditioner: Any, **options: Any) -> None:
        super().__init__(pattern, **options)
        self.name, self.preconditioner = name, preconditioner

    def _preconditioner(self, system: str, values: np.ndarray) -> Any:
        found = self.preconditioner
        found = found.filled(values).tocsr() if isinstance(found, Pattern) else found
        if found is None or system != ADJOINT or self.name in ("cg", "minres"):
            return found
        operator = original("scipy.sparse.linalg.aslinearoperator")(found)
        try:
            operator.rmatvec(np.zeros(self.pattern.shape[0], operator.dtype))
        except NotImplementedError:
            return None  # an operator without `rmatvec`
        return operator.H

    def _run(self, matrix: Any, b: np.ndarray, options: dict[str, Any]) -> tuple[np.ndarray, int]:
        method, options = original(f"scipy.sparse.linalg.{self.name}"), dict(options)
        wanted = options.pop("rtol")
        if self.name != "minres":
            return method(matrix, b, **{"atol": 0, "rtol": wanted, **options})
        # It measures its residual against `|A| |x|`, which may be far larger than `|b|`.
        tolerance = wanted
        while True:
            x, info = method(matrix, b, rtol=tolerance, **options)
            is_met = np.linalg.norm(matrix @ x - b) <= wanted * np.linalg.norm(b)
            if info or is_met or tolerance < np.finfo(x.dtype).eps:
                return x, info
            tolerance /= 1e3

    @staticmethod
    def _is_solved(matrix: Any, x: np.ndarray, b: np.ndarray, options: dict[str, Any]) -> bool:
        """A loose test of the true residual: a method may report success on a singular matrix."""
        relative = max(options["rtol"], np.finfo(x.dtype).eps ** (2 / 3)) ** (1 / 3)
        bound = relative * np.linalg.norm(b) + 10 * options.get("atol", 0)
        return bool(np.linalg.norm(matrix @ x - b) <= bound)

    def solve(self, system: str, columns: np.ndarray, values: np.ndarray, *aids: Any) -> np.ndarray:
        matrix = self.pattern.filled(values)
        matrix = (matrix.T.conj() if system == ADJOINT else matrix).tocsr()
        options = dict(self.options)
        if system != GIVEN:
            # The caller's guess, absolute tolerance and callback belong to its own right-hand side.
            options = {key: options[key] for key in options.keys() & {"rtol", "restart", "maxiter"}}
            options["rtol"] = options["rtol"] or float(np.finfo(values.dtype).eps ** (2 / 3))
            options["maxiter"] = max(options["maxiter"] or 0, 10 * matrix.shape[0])
        elif options.pop("has_guess"):
            options["x0"] = aids[0].copy()
        result = np.empty_like(columns)
        with pa.no_grad():
            options["M"] = self._preconditioner(system, aids[1])
            for i, column in enumerate(columns.T):
                # Tests for a breakdown are absolute, and a gradient may have any scale.
                scale = 1 if system == GIVEN else np.abs(column).max(initial=0) or 1
                solution, info = self._run(matrix, column / scale, options)
                result[:, i] = solution * scale
                if info or not self._is_solved(matrix, result[:, i], column, options):
                    where = "" if system == GIVEN else f" on the {system} system"
                    raise RuntimeError(
                        f"{self.name} did not converge{where}, so it has no derivative. Check that "
                        "the matrix is not singular, lower rtol, raise maxiter, give a "
                        "preconditioner M, or use spsolve."
                    )
        return result


class _Solve(Primitive):
    """Of values, right-hand sides along the last dimension, and aids."""

    name = "sparse_solve"
    saves = INPUTS | RESULT
    broadcasts = True

    def kernel(
        self, params: Any, values: np.ndarray, vectors: np.ndarray, *aids: Any
    ) -> np.ndarray:
        solver, system, _ = params

        def each(columns: np.ndarray, *operands: np.ndarray) -> np.ndarray:
            return solver.solve(system, columns, *operands).astype(vectors.dtype, copy=False)

        return for_each_matrix(each, vectors.shape[-1], vectors, values, *aids)

    def _again(self, call: Any, system: str, vectors: Tensor) -> Tensor:
        solver, _, count = call.params
        aids = [call.input(2 + i) for i in range(count)]
        return solve(solver, system, call.input(0), vectors, *aids)

    def vjp(self, call: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        solver, system, _ = call.params
        pulled = self._again(call, TANGENT if system == ADJOINT else ADJOINT, grad)
        if not call.needs(0):
            return None, pulled
        pair = (call.result(), -pulled) if system == ADJOINT else (-pulled, call.result())
        return sampled_outer(solver.pattern, *pair), pulled

    def jvp(self, call: Any, values: Tensor | None, vectors: Any, *aids: Any) -> Tensor:
        solver, system, _ = call.params
        change = pa.zeros_like(call.result()) if vectors is None else vectors
        if values is not None and system == ADJOINT:
            change = change - product(solver.pattern.transposed, values.conj(), call.result())
        elif values is not None:
            change = change - product(solver.pattern, values, call.result())
        return self._again(call, ADJOINT if system == ADJOINT else TANGENT, change)


_SOLVE = _Solve()


def solve(solver: Solver, system: str, values: Tensor, vectors: Tensor, *aids: Tensor) -> Tensor:
    return _SOLVE(values, vectors, *aids, params=(solver, system, len(aids)))
