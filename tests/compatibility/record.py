"""Store a release's names and pickles: `python -m tests.compatibility.record`, run on it.

What it writes is never written again, since it stands for the files that users have.
"""

import contextlib
import pickle
import zipfile
from pathlib import Path

import pyautograd
from tests.compatibility.samples import plain, samples
from tests.compatibility.surface import parameters, public_objects


def record(folder):
    folder.mkdir()
    lines, by_name = [], {}
    for path, value in sorted(public_objects().items()):
        words = parameters(value) if callable(value) else None
        lines.append(path if words is None else f"{path}({' '.join(words)})")
        if callable(value) and "." not in path.partition(":")[2]:
            with contextlib.suppress(pickle.PicklingError, AttributeError):
                by_name[path] = pickle.dumps(value, 2)
    (folder / "names.txt").write_text("\n".join(lines) + "\n")
    with zipfile.ZipFile(folder / "pickles.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("callables", pickle.dumps(by_name, 4))
        for name, (value, use) in samples().items():
            archive.writestr(f"objects/{name}", pickle.dumps(value, 4))
            archive.writestr(f"results/{name}", pickle.dumps(plain(use(value)), 4))


if __name__ == "__main__":
    record(Path(__file__).with_name(pyautograd.__version__))
