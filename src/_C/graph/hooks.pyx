"""Collections of hooks, and the checks on what hooks return."""

cimport cython
from cpython.dict cimport PyDict_Next, PyDict_SetItem, PyDict_Size
from cpython.object cimport PyObject
from cpython.weakref cimport PyWeakref_NewRef

from pyautograd._C.graph.tensor cimport Tensor, tensor_in
from pyautograd._C.memory.dtypes cimport dtype_of
from pyautograd._C.memory.layout cimport Layout, same_type
from pyautograd._C.memory.cpython cimport set_public_name

from pyautograd._C.graph.observer import tell_access
from pyautograd._C.memory.placement import device_for

cdef unsigned long long handle_count = 0


cdef class HookDict(dict):
    """Hooks by the id of their handle, in order of registration."""


@cython.no_gc
cdef class RemovableHandle:
    """Removes a hook, on `remove()` or at the end of a `with` block."""

    cdef readonly object id
    cdef readonly object hooks_dict_ref

    def __cinit__(self, hooks_dict):
        global handle_count
        self.hooks_dict_ref = PyWeakref_NewRef(hooks_dict, None)
        self.id = handle_count
        handle_count += 1

    def remove(self):
        """Remove the hook, if it is still there."""
        hooks = self.hooks_dict_ref()
        if hooks is not None:
            tell_access(self, "RemovableHandle.remove")
            hooks.pop(self.id, None)

    def __enter__(self):
        return self

    def __exit__(self, kind, error, traceback):
        self.remove()


cdef object add_hook(object hooks, object hook):
    if not callable(hook):
        raise TypeError(f"a hook must be callable, but got {type(hook).__name__}")
    cdef RemovableHandle handle = RemovableHandle.__new__(RemovableHandle, hooks)
    if type(hooks) is HookDict:
        PyDict_SetItem(hooks, handle.id, hook)
    else:
        hooks[handle.id] = hook
    return handle


cdef inline list snapshot(object hooks):
    """The hooks as they are now, since a hook may add or remove others."""
    return PyDict_Values(hooks) if type(hooks) is HookDict else list(hooks.values())


cdef extern from "Python.h":
    list PyDict_Values(object mapping)


cdef str name_of(object hook):
    return f"hook '{getattr(hook, '__name__', None) or repr(hook)}'"


cdef int check_replacement(object hook, Layout old, object new, Py_ssize_t position) except -1:
    if old is not None and isinstance(new, Tensor) and same_type(old, (<Tensor>new).array.layout):
        return 0
    where = "" if position < 0 else f" at position {position}"
    if not isinstance(new, Tensor):
        raise TypeError(
            f"{name_of(hook)} returned {type(new).__name__}{where}, but must return a tensor or "
            "None"
        )
    if old is None:
        raise RuntimeError(
            f"{name_of(hook)} returned a gradient{where}, but can't replace a None gradient"
        )
    cdef Layout layout = (<Tensor>new).array.layout
    if layout.is_meta != old.is_meta:
        raise RuntimeError(
            f"{name_of(hook)} has changed the device of the gradient{where}: it returned one on "
            f"{device_for(layout.is_meta)}, but must keep {device_for(old.is_meta)}"
        )
    if layout.dtype_code != old.dtype_code:
        raise RuntimeError(
            f"{name_of(hook)} has changed the type of the gradient{where}: it returned dtype "
            f"{dtype_of(layout.dtype_code)}, but must keep {dtype_of(old.dtype_code)}"
        )
    raise RuntimeError(
        f"{name_of(hook)} has changed the size of the gradient{where}: it returned shape "
        f"{layout.describe()}, but must keep {old.describe()}"
    )


cdef inline Tensor after_hook(object hook, Layout layout, Tensor grad):
    result = tensor_in(hook(grad))
    if result is None:
        return grad
    check_replacement(hook, layout, result, -1)
    return <Tensor>result


cdef Tensor run_tensor_hooks(object hooks, Tensor grad):
    cdef Layout layout = None if grad is None else grad.array.layout
    cdef Py_ssize_t position = 0
    cdef PyObject* only
    if type(hooks) is HookDict and PyDict_Size(hooks) == 1:
        PyDict_Next(hooks, &position, NULL, &only)
        hook = <object>only  # held, since it may remove itself
        return after_hook(hook, layout, grad)
    for hook in snapshot(hooks):
        grad = after_hook(hook, layout, grad)
    return grad


cdef tuple run_node_hooks(object hooks, tuple grads, tuple context):
    """Pass `grads` through pre-hooks, or through post-hooks with the node's own as `context`."""
    cdef Tensor old
    cdef Py_ssize_t position
    for hook in snapshot(hooks):
        result = hook(grads) if context is None else hook(grads, context)
        if result is None:
            continue
        if not isinstance(result, tuple):
            raise TypeError(
                f"{name_of(hook)} returned {type(result).__name__}, but must return a tuple or None"
            )
        result = tuple([tensor_in(each) for each in result])
        if len(result) != len(grads):
            raise RuntimeError(
                f"{name_of(hook)} has returned an incorrect number of values: got {len(result)}, "
                f"but expected {len(grads)}"
            )
        for position, old in enumerate(grads):
            if result[position] is not None:
                check_replacement(
                    hook, None if old is None else old.array.layout, result[position], position
                )
        grads = result
    return grads


cdef int run_leaf_hooks(object hooks, Tensor leaf) except -1:
    for hook in snapshot(hooks):
        if hook(leaf) is not None:
            raise RuntimeError(
                f"{name_of(hook)} returned a value, but hooks that follow accumulation should "
                "return None; change the tensor or its .grad instead"
            )
    return 0


# This gives a static type its __module__.
set_public_name(RemovableHandle, "pyautograd.utils.hooks.RemovableHandle")
