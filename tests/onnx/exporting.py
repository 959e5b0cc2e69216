"""Running exported models."""

import re

import numpy as np
import pytest

runtime = pytest.importorskip("onnxruntime")
# Releases for Python 3.10 lack more float64 kernels, among them those that their optimiser emits.
_IS_OLD = tuple(map(int, runtime.__version__.split(".")[:2])) < (1, 24)
_SINGLE_ONLY = "A(sin|cos|tan)h?|Sinh|Cosh|Tan|Erf|Det" + "|Cos" * _IS_OLD
_NO_DOUBLE_KERNEL = re.compile(rf"implementation for ({_SINGLE_ONLY})\(")


def load(model):
    """A function from tensors to ndarrays, or None if the runtime lacks a float64 kernel."""
    options = runtime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    if _IS_OLD:
        options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    try:
        session = runtime.InferenceSession(model.SerializeToString(), options)
    except Exception as error:
        if _NO_DOUBLE_KERNEL.search(str(error)):
            return None
        raise

    def run(*inputs):
        names = [each.name for each in model.graph.input]
        feed = {name: x.detach().numpy().copy() for name, x in zip(names, inputs, strict=True)}
        return [np.asarray(each) for each in session.run(None, feed)]

    return run
