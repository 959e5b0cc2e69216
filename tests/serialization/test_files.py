"""save and load."""

import argparse
import fractions
import io
import pickle
import zipfile

import pytest

import pyautograd as torch


def saved(value):
    file = io.BytesIO()
    torch.save(value, file)
    return file.getvalue()


def test_a_checkpoint_survives(tmp_path):
    model, path = torch.nn.Linear(2, 1), tmp_path / "fit.pt"
    optimiser = torch.optim.Adam(model.parameters())
    model(torch.ones(2)).backward()
    optimiser.step()
    notes = {"dtype": torch.float16, "size": torch.Size([2]), "where": torch.device("cpu"), "z": 1j}
    torch.save({"model": model.state_dict(), "fit": optimiser.state_dict(), "notes": notes}, path)
    loaded = torch.load(str(path), map_location="cpu")
    assert loaded["model"]["weight"].tolist() == model.weight.tolist()
    assert loaded["fit"]["state"][1]["exp_avg"].item() == pytest.approx(0.1)
    assert loaded["notes"] == notes
    assert list(tmp_path.iterdir()) == [path]


def test_other_objects_load_only_when_trusted():
    contents = saved(fractions.Fraction(1, 3))
    with pytest.raises(pickle.UnpicklingError, match="fractions.Fraction.*weights_only=False"):
        torch.load(io.BytesIO(contents))
    assert torch.load(io.BytesIO(contents), weights_only=False) * 3 == 1


def test_a_class_that_is_vouched_for_loads_within_the_block():
    contents = saved(argparse.Namespace(rate=0.1))
    with torch.serialization.safe_globals([argparse.Namespace]):
        assert torch.load(io.BytesIO(contents)).rate == 0.1
    with pytest.raises(pickle.UnpicklingError, match="argparse.Namespace"):
        torch.load(io.BytesIO(contents), weights_only=None)


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    def disk_full(*arguments):
        raise OSError("no space left")

    path = tmp_path / "fit.pt"
    torch.save(1, path)
    with pytest.raises(TypeError, match="generator"):
        torch.save((n for n in ()), path)
    monkeypatch.setattr(zipfile.ZipFile, "writestr", disk_full)
    with pytest.raises(OSError, match="no space"):
        torch.save(2, path)
    assert (torch.load(path), list(tmp_path.iterdir())) == (1, [path])


def test_saving_over_a_file_keeps_its_permissions_and_links(tmp_path):
    path, link = tmp_path / "fit.pt", tmp_path / "latest.pt"
    path.touch(0o600)
    link.symlink_to(path)
    torch.save(1, link)
    assert (torch.load(path), path.stat().st_mode & 0o777, link.is_symlink()) == (1, 0o600, True)


def test_no_cut_or_changed_byte_gives_a_wrong_value():
    contents = saved({"name": torch.tensor([1.5, 2.5])})
    for position in range(len(contents)):
        with pytest.raises(pickle.UnpicklingError, match="damaged"):
            torch.load(io.BytesIO(contents[:position]))
        changed = bytearray(contents)
        changed[position] ^= 0x11
        try:
            loaded = torch.load(io.BytesIO(changed))
        except pickle.UnpicklingError as error:
            assert "damaged" in str(error)
        else:  # The archive has fields that do not matter, such as a date.
            assert loaded["name"].tolist() == [1.5, 2.5]


def test_bad_arguments_are_refused(tmp_path):
    with pytest.raises(FileNotFoundError):
        torch.load(tmp_path / "absent.pt")
    with pytest.raises(FileNotFoundError, match="absent'"):
        torch.save(1, tmp_path / "absent" / "fit.pt")
    with pytest.raises(TypeError, match="binary file"):
        torch.load(io.StringIO())
    with pytest.raises(TypeError, match="binary file"):
        torch.save("fit.pt", {})
    with pytest.raises(RuntimeError, match="cuda"):
        torch.load(io.BytesIO(saved(1)), map_location="cuda")
