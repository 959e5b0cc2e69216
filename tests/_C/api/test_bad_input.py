"""Bad input raises PyTorch's exception type, says why, and changes nothing."""

import pytest

import pyautograd as pa
from tests._C.bad_input import ROWS, make_names


def snapshot(names):
    return [(t.tolist(), t._version) for t in names.values() if pa.is_tensor(t)]


@pytest.mark.parametrize(("source", "kind"), ROWS, ids=[source for source, _ in ROWS])
def test_a_bad_call_is_refused(source, kind):
    names = make_names(pa)
    before = snapshot(names)
    with pytest.raises(kind, match=r"\w+ \w+"):
        eval(source, names)
    assert snapshot(names) == before


@pytest.mark.parametrize(
    ("source", "details"),
    [
        ("x + torch.ones(7, 5)", ["3", "5"]),
        ("x @ torch.ones(7, 5)", ["3", "7"]),
        ("x[:, 7]", ["7", "3"]),
        ("x[:, [0, 7]]", ["7", "3"]),
        ("x.sum(7)", ["7"]),
        ("x.view(7)", ["7", "6"]),
        ("torch.cat([x, x, 'text'])", ["2", "str"]),
        ("x.sum(bogus=1)", ["bogus"]),
    ],
)
def test_the_message_gives_the_offending_values(source, details):
    with pytest.raises((TypeError, IndexError, RuntimeError)) as error:
        eval(source, make_names(pa))
    assert [detail for detail in details if detail not in str(error.value)] == []
