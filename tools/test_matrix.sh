#!/usr/bin/env bash
# Build a wheel from an sdist with each supported Python, against its newest NumPy, and test it.
# Needs micromamba, which fetches the Pythons, and Clang. Run from the checkout's root.
# Usage: [PYTHONS="3.10 3.14t"] test_matrix.sh SDIST [PYTEST_ARGUMENT...]
set -euo pipefail
sdist=$1
shift
unset PYTHONPATH

for name in ${PYTHONS:-3.10 3.11 3.12 3.13 3.14 3.14t 3.15}; do
    compiler=gcc build=python-gil
    case $name in
        *t) build=python-freethreading ;;
        3.1[0-2]) build=python ;;
        3.13) compiler=clang ;;
    esac
    echo "== Python $name, $compiler"
    prefix=$(dirname "$sdist")/$name
    micromamba create --quiet --yes --prefix "$PWD/$prefix" --channel conda-forge \
        "python=${name%t}" "$build" 'pip>=25.1'
    python=$prefix/bin/python
    CC=$compiler "$python" -m pip install --quiet --group test "$sdist"
    "$python" -m pip install --quiet --no-deps torchdiffeq
    "$python" -m pytest --quiet --numprocesses auto --dist worksteal "$@"

    # The last Python that the oldest NumPy supports has the newest NumPy to build against.
    if [ "$name" = 3.12 ]; then
        echo "== Python $name, the same wheel on the oldest NumPy"
        "$python" -m pip install --quiet --group test 'numpy==1.26.0'
        "$python" -m pytest --quiet --numprocesses auto --dist worksteal "$@"
    fi
done
