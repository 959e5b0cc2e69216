"""DLPack, Matplotlib and pandas."""

import gc

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import pyautograd as torch
from pyautograd.autograd import forward_ad
from tests.ops.harness import DTYPES


class Foreign:
    """An array of another library, which offers nothing but DLPack."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


@pytest.mark.parametrize("dtype", DTYPES)
def test_dlpack_shares_memory_both_ways(dtype):
    array = np.arange(12).reshape(3, 4).astype(dtype).T[::2]
    tensor = torch.from_dlpack(Foreign(array))
    imports_read_only = np.lib.NumpyVersion(np.__version__) < "2.2.0"  # and cannot export that
    back = np.from_dlpack(torch.from_numpy(array) if imports_read_only else tensor)
    assert tensor.data_ptr() == back.ctypes.data == array.ctypes.data
    assert (back.dtype, back.strides, back.tolist()) == (dtype, array.strides, array.tolist())


def test_exported_memory_outlives_its_tensor():
    array = np.from_dlpack(torch.arange(3.0))
    gc.collect()
    others = [torch.zeros(3) for _ in range(100)]
    assert array.tolist() == [0, 1, 2] != others[0].tolist()


@pytest.mark.parametrize("wrap", [Foreign, np.asarray, torch.from_numpy])
def test_from_dlpack_copies_only_when_asked(wrap):
    array = np.zeros(2)
    shared, own = torch.from_dlpack(wrap(array)), torch.from_dlpack(wrap(array), copy=True)
    array += 1
    assert (shared.tolist(), own.tolist()) == ([1, 1], [0, 0])


def test_a_capsule_is_used_once():
    tensor = torch.ones(2)
    capsule = tensor.__dlpack__()
    assert torch.from_dlpack(capsule).data_ptr() == tensor.data_ptr()
    with pytest.raises(RuntimeError, match="used before"):
        torch.from_dlpack(capsule)


def test_what_dlpack_cannot_carry_is_refused():
    with pytest.raises(BufferError, match="detach"):
        np.from_dlpack(torch.ones(2, requires_grad=True))
    with forward_ad.dual_level(), pytest.raises(BufferError, match="tangent"):
        np.from_dlpack(forward_ad.make_dual(torch.ones(2), torch.ones(2)))
    with pytest.raises(BufferError, match="contiguous"):
        np.from_dlpack(torch.ones(2)[::-1])
    with pytest.raises(BufferError, match="CPU"):
        torch.ones(2).__dlpack__(dl_device=(2, 0))
    with pytest.raises(TypeError, match="list"):
        torch.from_dlpack([1.0])


@pytest.mark.filterwarnings("ignore:Converting a tensor")  # Matplotlib probes the first element.
def test_matplotlib_takes_detached_tensors():
    x = torch.linspace(0, 1, 5, requires_grad=True)
    axes = Figure().subplots()
    (line,) = axes.plot(x.detach(), (2 * x).detach())
    assert line.get_xydata().tolist() == [[v, 2 * v] for v in x.tolist()]
    assert axes.scatter(x.detach(), x.detach()).get_offsets().shape == (5, 2)
    assert axes.hist(x.detach(), bins=2)[0].tolist() == [2, 3]
    assert axes.imshow(torch.eye(2)).get_array().tolist() == [[1, 0], [0, 1]]
    with pytest.raises(RuntimeError, match="detach"):
        axes.plot(x)


def test_pandas_takes_detached_tensors():
    table = torch.arange(6.0).reshape(3, 2)
    frame = pd.DataFrame(table, columns=["a", "b"])
    frame["c"] = table.sum(1)
    assert frame.to_dict("list") == {"a": [0, 2, 4], "b": [1, 3, 5], "c": [1, 5, 9]}
    series = pd.Series(table[0]), pd.DataFrame({"a": table[0]})["a"], *(frame[c] for c in "abc")
    assert {str(column.dtype) for column in series} == {"float32"}
