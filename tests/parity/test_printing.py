"""Print options have the effect that they have in PyTorch."""

import torch

import pyautograd


def printed(lib):
    seen, x = [], lib.arange(40.0).reshape(2, 20) / 7
    for options in (
        {"precision": 8, "linewidth": 50},
        {"threshold": 5, "edgeitems": 2, "sci_mode": True},
        {"profile": "short"},
        {"profile": "default"},
    ):
        lib.set_printoptions(**options)
        seen.append(repr(x))
    return seen


def test_print_options():
    assert printed(pyautograd) == printed(torch)
