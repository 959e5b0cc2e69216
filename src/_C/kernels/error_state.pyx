"""Calls of NumPy under a fixed treatment of floating-point errors."""

cimport cython

from contextvars import Context, copy_context

import numpy as np


cdef extern from "Python.h":
    object PyContextVar_Set(object variable, object value)
    int PyContextVar_Reset(object variable, object token) except -1


def _variables_set_by(settings):
    with np.errstate(**settings):
        return list(copy_context().items())


@cython.final
cdef class ErrorState:
    def __cinit__(self, **settings):
        self.settings = settings
        variables = Context().run(_variables_set_by, settings)
        if len(variables) == 1:
            self.variable, self.value = variables[0]

    cdef object run(self, object function, tuple args):
        if self.variable is None:
            with np.errstate(**self.settings):
                return function(*args)
        token = PyContextVar_Set(self.variable, self.value)
        try:
            return function(*args)
        finally:
            PyContextVar_Reset(self.variable, token)
