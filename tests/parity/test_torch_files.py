"""`load` on files that PyTorch writes."""

import io
import pickle
import zipfile

import pytest
import torch

import pyautograd
from tests.ops.harness import DTYPES


def written(value, **options):
    torch.save(value, file := io.BytesIO(), **options)
    return io.BytesIO(file.getvalue())


def edited(file, edit, compression=zipfile.ZIP_STORED):
    with (
        zipfile.ZipFile(file) as old,
        zipfile.ZipFile(out := io.BytesIO(), "w", compression) as new,
    ):
        for name in old.namelist():
            new.writestr(name, edit(name, old.read(name)))
    return io.BytesIO(out.getvalue())


@pytest.mark.parametrize("dtype", [*DTYPES, "bfloat16", "uint16", "uint64"])
def test_every_dtype_and_layout(dtype):
    base = (torch.arange(12).reshape(3, 4) * 1.5).to(getattr(torch, dtype))
    views = [base, base.T, base[1:, ::2], base[2, 1], base[:0], base[0].expand(2, 4), base.conj()]
    for ours, theirs in zip(pyautograd.load(written(views)), views, strict=True):
        assert ours.dtype is getattr(pyautograd, dtype.replace("bfloat16", "float32"))
        assert (ours.shape, ours.tolist()) == (theirs.shape, theirs.tolist())


def test_views_share_their_storage_and_its_version():
    base = torch.arange(4.0)
    whole, part = pyautograd.load(written((base, base[2:])))
    product = (whole * pyautograd.ones(4, requires_grad=True)).sum()
    part.zero_()
    assert whole.tolist() == [0, 1, 0, 0]
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        product.backward()


def test_a_training_checkpoint_resumes():
    def start(lib):
        net = lib.nn.Sequential(lib.nn.Linear(2, 3), lib.nn.LayerNorm(3)).double()
        return net, lib.optim.Adam(net.parameters(), 0.1)

    def step(lib, net, optimiser):
        optimiser.zero_grad()
        net(lib.ones(2).double()).sin().sum().backward()
        optimiser.step()
        return net[0].weight.flatten().tolist()

    theirs, ours = start(torch), start(pyautograd)
    step(torch, *theirs)
    states = pyautograd.load(written([each.state_dict() for each in theirs]))
    for each, state in zip(ours, states, strict=True):
        each.load_state_dict(state)
    assert step(pyautograd, *ours) == pytest.approx(step(torch, *theirs))


def test_parameters_attributes_and_plain_data():
    parameter, tagged = torch.nn.Parameter(torch.ones(2)), torch.tensor([1 + 2j]).conj()
    parameter.role = tagged.role = "prior"
    plain = [{1}, b"\xff", 1j, "é", None]
    loaded = pyautograd.load(written([parameter, tagged, torch.Size([2]), torch.int8, *plain]))
    assert type(loaded[0]) is pyautograd.nn.Parameter and loaded[0].requires_grad
    assert (loaded[0].role, loaded[1].role, loaded[1].item()) == ("prior", "prior", 1 - 2j)
    assert loaded[2:] == [pyautograd.Size([2]), pyautograd.int8, *plain]


def test_a_whole_module_needs_trust():
    module = torch.nn.Linear(2, 1)
    with pytest.raises(pickle.UnpicklingError, match="weights_only=False"):
        pyautograd.load(written(module))
    ours = pyautograd.load(written(module), weights_only=False)
    assert ours(pyautograd.ones(2)).item() == pytest.approx(module(torch.ones(2)).item())


def test_another_device_needs_a_map_location():
    file = edited(written(torch.ones(1)), lambda _, data: data.replace(b"cpu", b"mps"))
    with pytest.raises(pickle.UnpicklingError, match="map_location='cpu'"):
        pyautograd.load(file)
    for location in ("cpu", {"mps": "cpu"}, lambda storage, location: storage):
        assert pyautograd.load(file, map_location=location).item() == 1


def with_storage(change, **options):
    return edited(written(torch.ones(3)), lambda n, x: change(x) if "/data/" in n else x, **options)


REFUSED = {
    "sparse": lambda: written(torch.eye(2).to_sparse()),
    "before version 1.6": lambda: written(torch.ones(1), _use_new_zipfile_serialization=False),
    "bytes that it claims": lambda: with_storage(lambda data: data[:-1]),
    "times its own": lambda: with_storage(
        lambda _: bytes(1 << 27), compression=zipfile.ZIP_DEFLATED
    ),
    "damaged": lambda: edited(
        written(torch.ones(3)), lambda _, x: x.replace(b"K\x03\x85", b"K\x09\x85")
    ),
}


@pytest.mark.parametrize(("message", "make"), REFUSED.items(), ids=REFUSED)
def test_refusals(message, make):
    with pytest.raises(pickle.UnpicklingError, match=message):
        pyautograd.load(make())
