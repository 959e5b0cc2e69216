"""Every release's names still take their arguments, and its pickles still open."""

import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest

from tests.compatibility.samples import plain, samples
from tests.compatibility.surface import lookup, parameters

releases = pytest.mark.parametrize(
    "release",
    [path.parent for path in Path(__file__).parent.glob("*/names.txt")],
    ids=lambda p: p.name,
)


def split(words):
    """The parameters that can be given by position, and those that can be given by name."""
    star = next((i for i, word in enumerate(words) if word[0] == "*"), len(words))
    slash = words.index("/") if "/" in words else -1
    positional = [word for word in words[:star] if word != "/"]
    return positional, [word for word in words[slash + 1 :] if word[0] != "*"]


def accepts(now, then):
    """Whether every call that fitted the parameters `then` means the same to those of `now`."""
    (positional, named), (old_positional, old_named) = split(now), split(then)

    def same(new, old):
        return new == old or "=" not in old and new.partition("=")[0] == old

    def stars(words):
        return {word.count("*") for word in words if word[0] == "*" and word != "*"}

    return (
        len(positional) >= len(old_positional)
        and all(same(new, old) for new, old in zip(positional, old_positional, strict=False))
        and all(any(same(new, old) for new in named) for old in old_named)
        and all("=" in word or word in then for word in (*positional, *named))
        and stars(then) <= stars(now)
    )


@pytest.mark.parametrize(
    "now", ["a c=1", "b=1 a", "a b=2", "a b=1 c", "a b", "a * b=1", "a b=1 /", "a"]
)
def test_a_breaking_change_of_parameters_is_noticed(now):
    assert accepts(["a", "b=1", "c=2", "*", "d=3"], ["a", "b=1"])
    assert not accepts(now.split(), ["a", "b=1"])


@releases
def test_names_and_parameters(release):
    broken = {}
    for line in (release / "names.txt").read_text().splitlines():
        path, has_signature, then = line.partition("(")
        if path.endswith(".add_note") and not hasattr(Exception, "add_note"):
            continue  # exceptions inherit it from Python 3.11 on
        value = lookup(path)
        if has_signature and not accepts(parameters(value) or [], then[:-1].split()):
            broken[line] = parameters(value)
    assert not broken


@releases
def test_pickled_functions_and_classes(release):
    with zipfile.ZipFile(release / "pickles.zip") as archive:
        stored = pickle.loads(archive.read("callables"))
    assert len(stored) > 500
    assert [path for path, data in stored.items() if pickle.loads(data) is not lookup(path)] == []


# The samples were stored under NumPy 2, whose bit generators NumPy 1 cannot unpickle.
NEEDS_NEWER_NUMPY = ["generator"] if np.lib.NumpyVersion(np.__version__) < "2.0.0" else []


def close(value):
    if isinstance(value, list):
        return [close(item) for item in value]
    return pytest.approx(value, rel=1e-9) if isinstance(value, (float, complex)) else value


@releases
def test_pickled_objects_go_on_working(release):
    current = samples()
    with zipfile.ZipFile(release / "pickles.zip") as archive:
        names = [entry.name for entry in zipfile.Path(archive, "objects/").iterdir()]
        assert len(names) > 30
        for name in sorted({*names} - {*NEEDS_NEWER_NUMPY}):
            value, (example, use) = pickle.loads(archive.read(f"objects/{name}")), current[name]
            assert type(value) is type(example), name
            assert plain(use(value)) == close(pickle.loads(archive.read(f"results/{name}"))), name


@releases
def test_pickles_open_with_nothing_imported_first(release, run_python):
    script = (
        "import pickle, sys, zipfile\n"
        "archive = zipfile.ZipFile(sys.argv[1])\n"
        "stored = [*pickle.loads(archive.read('callables')).values()]\n"
        "names = [n for n in archive.namelist() if n.startswith('objects/')]\n"
        "stored += [archive.read(n) for n in names if n.partition('/')[2] not in sys.argv[2:]]\n"
        "print(len([pickle.loads(data) for data in stored]))"
    )
    assert int(run_python("-c", script, release / "pickles.zip", *NEEDS_NEWER_NUMPY)) > 500
