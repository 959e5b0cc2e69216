#!/usr/bin/env bash
# Install a wheel, an sdist or a git URL into a clean environment outside the checkout, and use it.
# Usage: check_install.sh PYTHON ABSOLUTE_PATH_OR_URL
set -euo pipefail
python=$1 source=$2
checkout=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
unset PYTHONPATH

"$python" -m venv "$scratch/venv"
cd "$scratch"
venv/bin/python -m pip install --quiet "$source"

# With NumPy alone: the core works, and the files for type checkers and Cython were installed.
venv/bin/python - <<'PYTHON'
from pathlib import Path

import pyautograd

x = pyautograd.tensor(3.0, requires_grad=True)
(x * x).backward()
assert x.grad.item() == 6.0
package = Path(pyautograd.__file__).parent
for pattern in ("py.typed", "*.pyi", "*.pxd"):
    assert any(package.rglob(pattern)), f"{pattern} was not installed"
PYTHON

venv/bin/python -m pip install --quiet scipy matplotlib
cp -r "$checkout/examples" .
venv/bin/python examples/predator_prey.py --plot fit.png
test -s fit.png
echo "$source installs and runs the demo"
