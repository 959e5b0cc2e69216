#!/usr/bin/env bash
# Build a wheel from an sdist with each supported Python, against its newest NumPy, and test it.
# Needs python3.10 to python3.13 on PATH, or installed in pyenv. Run from the checkout's root.
# Usage: test_matrix.sh SDIST [PYTEST_ARGUMENT...]
set -euo pipefail
sdist=$1
shift
unset PYTHONPATH

for version in ${PYTHON_VERSIONS:-3.10 3.11 3.12 3.13}; do
    echo "== Python $version"
    venv=$(dirname "$sdist")/$version
    PYENV_VERSION=$version "python$version" -m venv "$venv"
    "$venv/bin/python" -m pip install --quiet 'pip>=25.1'
    "$venv/bin/python" -m pip install --quiet --group test "$sdist"
    "$venv/bin/python" -m pip install --quiet --no-deps torchdiffeq
    "$venv/bin/python" -m pytest --quiet "$@"

    # The last Python that the oldest NumPy supports has the newest NumPy to build against.
    if [ "$version" = 3.12 ]; then
        echo "== Python $version, the same wheel on the oldest NumPy"
        "$venv/bin/python" -m pip install --quiet --group test 'numpy==1.26.0'
        "$venv/bin/python" -m pytest --quiet "$@"
    fi
done
