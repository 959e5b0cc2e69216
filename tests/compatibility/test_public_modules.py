"""New pickles name only public modules, so the private ones are free to move."""

import io
import pickle
import sys

from tests.compatibility.samples import samples
from tests.compatibility.surface import public_objects


def private_names_in_pickle_of(value):
    found = []

    class Listener(pickle.Unpickler):
        def find_class(self, module, name):
            if module.startswith("pyautograd") and "._" in module:
                found.append(f"{module}.{name}")
            return super().find_class(module, name)

    Listener(io.BytesIO(pickle.dumps(value))).load()
    return found


def is_mirrored(path, value):
    """Whether this is NumPy's or SciPy's own object, which pickles as they have it, if at all."""
    in_mirror = path.startswith(("pyautograd.scipy", "pyautograd.numpy.testing"))
    module, _, name = path.removeprefix("pyautograd.").partition(":")
    return in_mirror and getattr(sys.modules.get(module), name, None) is value


def test_a_private_name_is_noticed():
    from pyautograd._public import publish

    assert private_names_in_pickle_of([publish]) == ["pyautograd._public.publish"]


def test_objects():
    values = [value for name, (value, _) in samples().items() if not name.startswith("compiled")]
    assert private_names_in_pickle_of(values) == []


def test_functions_and_classes():
    values = [
        value
        for path, value in public_objects().items()
        if callable(value) and "." not in path.partition(":")[2] and not is_mirrored(path, value)
    ]
    assert len(values) > 500
    # autograd.SavedTensor is the core's own class, under the core's name for it.
    assert private_names_in_pickle_of(values) == ["pyautograd._C.graph.saved.SavedVariable"]
