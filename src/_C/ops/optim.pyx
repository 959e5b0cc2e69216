"""The optimisers' steps as one loop for each parameter, where everything about it is ordinary.

That is: real, dense, in single or double precision, with its state already made, and with no
transform or observer at work. `optim` updates the other parameters with tensor operators.
"""

cimport cython
from libc.math cimport pow, sqrt

from pyautograd._C.graph.saved cimport before_write
from pyautograd._C.graph.state cimport current
from pyautograd._C.graph.tensor cimport KEEPS_CLASS, WRAPPED, Tensor
from pyautograd._C.kernels.iterate cimport LARGE, LoopFunction, run_chunks
from pyautograd._C.memory.array cimport (
    INFERENCE, READ_ONLY, UNALIGNED, Array, bump_version, overlaps,
)
from pyautograd._C.memory.dtypes cimport FLOAT32, FLOAT64
from pyautograd._C.memory.layout cimport Layout, same_type


cdef extern from "pyautograd/_C/kernels/updates.h":
    ctypedef struct Settings:
        double sign, decay, shrink, rate, eps, momentum, correction
        double mean_keeps, mean_takes, square_keeps, square_takes

    # Each is a pair of loops, for float32 and float64.
    const LoopFunction* SGD
    const LoopFunction* SGD_MOMENTUM
    const LoopFunction* SGD_NESTEROV
    const LoopFunction* ADAM
    const LoopFunction* AMSGRAD
    const LoopFunction* RMSPROP
    const LoopFunction* RMSPROP_MOMENTUM
    const LoopFunction* RMSPROP_CENTRED
    const LoopFunction* RMSPROP_CENTRED_MOMENTUM

cdef enum:
    MAX_ARRAYS = 5  # the parameter, its gradient and three buffers
    CHUNK = 2 * LARGE


cdef struct Job:
    LoopFunction loop
    Settings settings
    char* data[MAX_ARRAYS]
    Py_ssize_t size
    int itemsize


cdef void run_chunk(void* pointer, Py_ssize_t chunk) noexcept nogil:
    cdef Job* job = <Job*>pointer
    cdef Py_ssize_t first = chunk * CHUNK, count = min(<Py_ssize_t>CHUNK, job.size - first)
    cdef char* data[MAX_ARRAYS]
    cdef int i
    for i in range(MAX_ARRAYS):
        data[i] = job.data[i] + first * job.itemsize
    job.loop(data, &count, NULL, &job.settings)


cdef inline Array ordinary_array(object value):
    """The array of a plain, dense and writable float32 or float64 tensor; otherwise None."""
    if not isinstance(value, Tensor) or (<Tensor>value).flags & (WRAPPED | KEEPS_CLASS):
        return None
    cdef Array array = (<Tensor>value).array
    if array.flags & (READ_ONLY | INFERENCE | UNALIGNED) or not array.layout.contiguous:
        return None
    return array if FLOAT32 <= array.layout.dtype_code <= FLOAT64 else None


cdef bint are_numbers(dict group, tuple options) except -1:
    for option in options:
        if not isinstance(group.get(option), (float, int)):
            return False
    return True


cdef class Update:
    """One step of an algorithm on a group of parameters."""

    cdef Settings settings
    cdef const LoopFunction* loops
    cdef tuple buffers  # the keys of the state that the loop takes, in its order
    cdef bint counts_steps

    cdef bint read_options(self, dict group) except -1:
        """Choose the loop and its settings, or say that no loop covers these options."""
        return False

    cdef bint reach_step(self, double step) noexcept:
        """The same for the settings that depend on the number of the step."""
        return True

    @cython.final
    cdef bint apply(self, object param, object states) except -1:
        """Update `param` if the loop covers it, and say whether it did."""
        cdef Array values = ordinary_array(param), array, steps = None
        cdef Py_ssize_t i, j
        cdef double step = 0
        cdef Job job
        if values is None or (<Tensor>param).extras is None:
            return False
        cdef Layout layout = values.layout
        # The list keeps the memory alive while other threads run.
        cdef list arrays = [values, ordinary_array((<Tensor>param).extras.grad)]
        if self.buffers:
            state = states.get(param)
            if type(state) is not dict:
                return False
            for key in self.buffers:
                arrays.append(ordinary_array((<dict>state).get(key)))
            if self.counts_steps:
                steps = ordinary_array((<dict>state).get("step"))
                if steps is None or steps.layout.size != 1:
                    return False
        for i in range(1, len(arrays)):
            array = <Array>arrays[i]
            if array is None or not same_type(array.layout, layout):
                return False
            for j in range(i):
                if overlaps(array, <Array>arrays[j]):
                    return False
        if steps is not None:
            if steps.layout.dtype_code == FLOAT64:
                step = (<double*>steps.data)[0] + 1
            else:  # as in PyTorch's state dicts
                step = <float>((<float*>steps.data)[0] + 1)
            if not self.reach_step(step):
                return False
            before_write(steps)
            bump_version(steps)
            if steps.layout.dtype_code == FLOAT64:
                (<double*>steps.data)[0] = step
            else:
                (<float*>steps.data)[0] = <float>step
        for i in range(MAX_ARRAYS):
            array = <Array>arrays[i] if i < len(arrays) else values
            job.data[i] = array.data
            if i != 1 and i < len(arrays):
                before_write(array)
                bump_version(array)
        job.loop, job.settings = self.loops[layout.dtype_code == FLOAT64], self.settings
        job.size, job.itemsize = layout.size, layout.itemsize
        if job.size < LARGE:
            run_chunk(&job, 0)
        else:
            with nogil:
                run_chunks(run_chunk, &job, (job.size + CHUNK - 1) // CHUNK)
        return True

    def remaining(self, group, states):
        """Update the group's parameters in order, and yield each one that the loop leaves."""
        cdef bint covered = (
            not current().modes and type(group) is dict and isinstance(states, dict)
            and "maximize" in group and "lr" in group and are_numbers(group, ("weight_decay",))
        )
        if covered:
            self.settings.sign = -1 if group["maximize"] else 1
            self.settings.rate, self.settings.decay = float(group["lr"]), group["weight_decay"]
            covered = self.read_options(group)
        for param in group["params"]:
            if not (covered and self.apply(param, states)):
                yield param


@cython.final
cdef class SGDUpdate(Update):
    cdef bint read_options(self, dict group) except -1:
        if not are_numbers(group, ("momentum", "dampening", "nesterov")):
            return False
        self.settings.mean_keeps = group["momentum"]
        self.settings.mean_takes = 1 - <double>group["dampening"]
        if self.settings.mean_keeps == 0:
            self.loops, self.buffers = SGD, ()
        else:
            self.loops = SGD_NESTEROV if group["nesterov"] else SGD_MOMENTUM
            self.buffers = ("momentum_buffer",)
        return True


@cython.final
cdef class AdamUpdate(Update):
    cdef double lr

    cdef bint read_options(self, dict group) except -1:
        cdef Settings* settings = &self.settings
        if not are_numbers(group, ("eps", "amsgrad", "decoupled_weight_decay")):
            return False
        first, second = group["betas"]
        settings.mean_keeps, settings.square_keeps = float(first), float(second)
        settings.mean_takes = 1 - settings.mean_keeps
        settings.square_takes = 1 - settings.square_keeps
        self.lr, settings.eps, settings.shrink = settings.rate, group["eps"], 1
        if settings.decay and group["decoupled_weight_decay"]:
            settings.shrink, settings.decay = 1 - self.lr * settings.decay, 0
        if group["amsgrad"]:
            self.loops, self.buffers = AMSGRAD, ("exp_avg", "exp_avg_sq", "max_exp_avg_sq")
        else:
            self.loops, self.buffers = ADAM, ("exp_avg", "exp_avg_sq")
        self.counts_steps = True
        return True

    cdef bint reach_step(self, double step) noexcept:
        cdef double mean_weight = 1 - pow(self.settings.mean_keeps, step)
        cdef double square_weight = 1 - pow(self.settings.square_keeps, step)
        self.settings.rate, self.settings.correction = self.lr / mean_weight, sqrt(square_weight)
        return mean_weight > 0 and square_weight > 0


@cython.final
cdef class RMSpropUpdate(Update):
    cdef bint read_options(self, dict group) except -1:
        cdef Settings* settings = &self.settings
        if not are_numbers(group, ("alpha", "eps", "momentum", "centered")):
            return False
        settings.mean_keeps = settings.square_keeps = group["alpha"]
        settings.mean_takes = settings.square_takes = 1 - settings.mean_keeps
        settings.eps, settings.momentum = group["eps"], group["momentum"]
        if group["centered"]:
            self.loops = RMSPROP_CENTRED_MOMENTUM if settings.momentum else RMSPROP_CENTRED
            self.buffers = ("square_avg", "grad_avg")
        else:
            self.loops = RMSPROP_MOMENTUM if settings.momentum else RMSPROP
            self.buffers = ("square_avg",)
        if settings.momentum:
            self.buffers += ("momentum_buffer",)
        self.counts_steps = True
        return True
