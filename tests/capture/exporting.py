"""Running exported models."""

import re

import numpy as np
import pytest

runtime = pytest.importorskip("onnxruntime")
_NO_DOUBLE_KERNEL = re.compile(r"implementation for (A(sin|cos|tan)h?|Sinh|Cosh|Tan|Erf|Det)\(")


def load(model):
    """A function from tensors to ndarrays, or None if the runtime lacks a float64 kernel."""
    options = runtime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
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
