"""Primitive operators written in Python, with a kernel over ndarrays."""

cimport cython

import numpy as np

from pyautograd._C.dispatch.apply cimport apply_many
from pyautograd._C.dispatch.op cimport (
    BROADCASTS, CONSTANT, DYNAMIC, INPUTS, JOINT, LINEAR, RANDOM, RESULT, Op, OpNode,
)
from pyautograd._C.dispatch.operands cimport as_operand
from pyautograd._C.graph.tensor cimport Tensor
from pyautograd._C.kernels.copy cimport copy_as
from pyautograd._C.kernels.iterate cimport LARGE
from pyautograd._C.memory.array cimport Array
from pyautograd._C.memory.cpython cimport seal
from pyautograd._C.memory.dtypes cimport dtype_of
from pyautograd._C.memory.ndarrays cimport ErrorState, is_ndarray, share_ndarray, to_ndarray

globals().update({"INPUTS": INPUTS, "RESULT": RESULT})

cdef ErrorState QUIET = ErrorState(all="ignore")


@cython.final
cdef class Call:
    """One call of a primitive, as its rules see it."""

    cdef OpNode node
    cdef bytes needed

    @property
    def params(self):
        return self.node.params

    def input(self, int index):
        return self.node.input(index)

    def result(self, int index=0):
        return self.node.result(index)

    def shape(self, int index):
        """The shape of an operand, which need not have been saved."""
        return self.node.input_layout(index).sizes()

    def dtype(self, int index):
        return dtype_of(self.node.input_layout(index).dtype_code)

    def needs(self, int index):
        """Whether the gradient of this operand is wanted."""
        return self.needed is None or self.needed[index] != 0


seal(Call)


cdef Call new_call(OpNode node, bytes needed):
    cdef Call call = Call.__new__(Call)
    call.node, call.needed = node, needed
    return call


cdef Array owned(object result):
    """A kernel's result as memory that no operand shares."""
    if not is_ndarray(result):
        result = np.asarray(result)
    cdef Array array = share_ndarray(result, 0)
    if array.layout.size >= LARGE and array.layout.contiguous and result.flags.owndata:
        return array
    return copy_as(array, array.layout.dtype_code)


cdef tuple checked(Op op, object values, str rule):
    cdef tuple results = tuple(values) if isinstance(values, (tuple, list)) else (values,)
    for value in results:
        if value is not None and not isinstance(value, Tensor):
            raise TypeError(f"{op.name}.{rule} returned {type(value).__name__}, not a tensor")
    return results


cdef class Primitive(Op):
    """Subclass it, make one instance, and call that: `OP(*tensors, params=...)`.

    - `kernel(params, *ndarrays)` returns an ndarray or a tuple of them. It must carry extra
      leading dimensions through; see Note [Batching].
    - `shape_rule(params, *tensors)` stands in for the kernel on the meta device. It returns a
      `(shape, dtype)` pair or an operand that has both, or a list of those for several results.
    - `vjp(call, *grads)` returns a gradient or None per operand. Some `grads` may be None.
    - `jvp(call, *tangents)` returns a tangent per result. Some `tangents` may be None.
    - Class attributes: `name`, `node_name`, `saves` (`INPUTS`, `RESULT`), and the traits
      `differentiable`, `linear`, `broadcasts`, `random` and `dynamic`.
    """

    def __cinit__(self, *args, **kwargs):
        cls = type(self)
        name, node_name = getattr(cls, "name"), getattr(cls, "node_name")
        if not isinstance(name, str):
            name = cls.__name__.strip("_").lower()
        if not isinstance(node_name, str):
            node_name = f"{name.title().replace('_', '')}Backward0"
        cdef unsigned int traits = JOINT if getattr(cls, "differentiable", True) else CONSTANT
        for trait, bit in (
            ("linear", LINEAR), ("broadcasts", BROADCASTS), ("random", RANDOM), ("dynamic", DYNAMIC)
        ):
            if getattr(cls, trait, False):
                traits |= bit
        self.saves[0] = self.saves[1] = self.saves[2] = getattr(cls, "saves", 0)
        self.define(name, node_name, traits)

    def __call__(self, *operands, params=None):
        return apply_many(self, tuple([as_operand(each, self.name) for each in operands]), params)

    cdef object kernel_many(self, tuple arrays, object params):
        results = QUIET.run(
            (<object>self).kernel, (params, *[to_ndarray(each, False) for each in arrays])
        )
        if isinstance(results, tuple):
            return tuple([owned(result) for result in results])
        return owned(results)

    cdef Array kernel(self, Array first, Array second, object params):
        return self.kernel_many((first,) if second is None else (first, second), params)

    cdef tuple vjp_all(self, OpNode call, tuple grads, bytes needed):
        cdef tuple pulled = checked(self, (<object>self).vjp(new_call(call, needed), *grads), "vjp")
        if len(pulled) > len(needed):
            raise RuntimeError(f"{self.name}.vjp returned more gradients than it has operands")
        return pulled + (None,) * (len(needed) - len(pulled))

    cdef object jvp_all(self, OpNode call, tuple tangents):
        return checked(self, (<object>self).jvp(new_call(call, None), *tangents), "jvp")
