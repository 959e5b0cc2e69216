"""What a weights-only load may change, and what DLPack, Dask and trace viewers expect."""

import ctypes
import io
import json
import pickle
import threading
import zipfile

import numpy as np
import pytest
from dask.sizeof import sizeof

import pyautograd as torch

NAMED = {
    "class": b"cpyautograd.nn.parameter\nParameter\n",
    "function": b"cpyautograd.serialization\nrebuild_tensor\n",
    "dtype": b"cpyautograd\nfloat32\n",
    "dict-class": b"ccollections\nOrderedDict\n",
    "device": b"cpyautograd\ndevice\n(Vcpu\ntR",
}
CHANGES = {
    "BUILD": b"}Vmarker\nK\x01sb",
    "BUILD-slots": b"N}Vmarker\nK\x01s\x86b",
    "SETITEM": b"K\x00K\x01s",
    "SETITEMS": b"(K\x00K\x01u",
    "APPEND": b"K\x01a",
    "APPENDS": b"(K\x01e",
    "ADDITEMS": b"(K\x01\x90",
}


def load_pickle(contents):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("pyautograd.pickle", contents)
    return torch.load(file)


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
@pytest.mark.parametrize("target", NAMED.values(), ids=NAMED)
def test_a_load_changes_nothing_that_existed(target, change):
    with pytest.raises(pickle.UnpicklingError, match="tries to change"):
        load_pickle(b"\x80\x04" + target + change + b".")
    assert not hasattr(load_pickle(target + b"."), "marker")


@pytest.mark.parametrize("contents", [b"\x82\x01.", b"b.", b"\xff", b"K", b"J\x00", b""])
def test_a_malformed_pickle_is_refused(contents):
    with pytest.raises(pickle.UnpicklingError):
        load_pickle(contents)


def test_what_a_file_makes_it_may_fill():
    tensor, file = torch.nn.Parameter(torch.ones(1)), io.BytesIO()
    tensor.unit = "m"
    plain = [{1, 2}, [1], {"a": 1}, {"a": [1, 2], "b": torch.float32}, torch.device("cpu")]
    torch.save([tensor, *plain], file)
    loaded, *rest = torch.load(file)
    assert (loaded.unit, rest) == ("m", plain)


@pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "2.1.0", reason="unversioned DLPack")
@pytest.mark.parametrize(("step", "copy"), [(1, None), (1, False), (1, True), (-1, True)])
def test_a_capsule_says_whether_it_is_a_copy(step, copy):
    tensor = torch.arange(3.0)[::step]
    capsule = tensor.__dlpack__(max_version=(1, 0), copy=copy)
    get = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    address = get(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor_versioned")
    flags = ctypes.c_uint64.from_address(address + 8 + 2 * ctypes.sizeof(ctypes.c_void_p)).value
    assert bool(flags & 2) == bool(copy)
    assert torch.from_dlpack(capsule).tolist() == tensor.tolist()


class Producer:
    def __init__(self):
        self.array = np.ones(2)

    def __dlpack__(self, *, dl_device=None, copy=None, **others):
        self.asked = dl_device, copy
        return (self.array.copy() if copy else self.array).__dlpack__()

    def __dlpack_device__(self):
        return 1, 0


class OldProducer(Producer):
    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()


@pytest.mark.parametrize("copy", [None, False, True])
@pytest.mark.parametrize(("device", "expected"), [(None, None), ("cpu", (1, 0))])
def test_from_dlpack_passes_its_options_on(device, expected, copy):
    new, old = Producer(), OldProducer()
    for producer in (new, old):
        tensor = torch.from_dlpack(producer, device=device, copy=copy)
        assert (tensor.data_ptr() != producer.array.ctypes.data) == bool(copy)
    assert new.asked == (expected, copy)


def test_dask_knows_a_tensors_size():
    assert 8e6 < sizeof(torch.empty(10**6, dtype=torch.float64)) < 8.001e6
    assert sizeof(torch.ones(1).expand(10**9)) < 1000


def test_a_trace_has_the_native_thread_id(tmp_path):
    with torch.autograd.profiler.profile() as profile:
        torch.ones(1).sin()
    profile.export_chrome_trace(tmp_path / "trace.json")
    trace = json.loads((tmp_path / "trace.json").read_text())
    assert {event["tid"] for event in trace["traceEvents"]} == {threading.get_native_id()}
