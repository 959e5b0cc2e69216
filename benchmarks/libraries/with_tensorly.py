"""TensorLy: CP and Tucker decompositions."""

import tensorly
from tensorly.decomposition import parafac, tucker

from benchmarks.contenders import Step
from benchmarks.libraries._data import normal


def decompositions(sweeps: int) -> Step:
    tensorly.set_backend("pytorch")
    data, options = normal(6, 5, 4), {"n_iter_max": sweeps, "tol": 0}
    return lambda: [
        tensorly.cp_to_tensor(parafac(data, 3, **options)),
        tensorly.tucker_to_tensor(tucker(data, [3, 3, 2], **options)),
    ]
