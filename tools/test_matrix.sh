#!/usr/bin/env bash
# Build a wheel from an sdist with each supported Python, against its newest NumPy, and test it.
# Needs micromamba, which fetches the Pythons, and Clang. Run from the checkout's root.
# Usage: [PYTHONS="3.10 3.14t"] test_matrix.sh SDIST [PYTEST_ARGUMENT...]
set -euo pipefail
sdist=$1
shift
unset PYTHONPATH
failed=()

# The newest release of a test tool may have no wheel for an old Python or an old NumPy.
install() {
    "$python" -m pip install --quiet --prefer-binary "$@"
}

run_tests() {
    "$python" -m pytest --quiet --numprocesses auto --dist worksteal "$@" || failed+=("$title")
}

for name in ${PYTHONS:-3.10 3.11 3.12 3.13 3.14 3.14t 3.15}; do
    compiler=gcc
    if [ "$name" = 3.13 ]; then compiler=clang; fi
    title="Python $name, $compiler"
    echo "== $title"
    prefix=$(dirname "$sdist")/$name
    micromamba create --quiet --yes --prefix "$PWD/$prefix" --channel conda-forge \
        "python=${name%t}" "python_abi=*=*_cp${name/./}" 'pip>=25.1'
    python=$prefix/bin/python
    CC=$compiler install --group test "$sdist"
    install --no-deps torchdiffeq
    run_tests "$@"

    # The last Python that the oldest NumPy supports has the newest NumPy to build against.
    if [ "$name" = 3.12 ]; then
        title="Python $name, the same wheel on the oldest NumPy"
        echo "== $title"
        install --group test 'numpy==1.26.0'
        run_tests "$@"
    fi
done

if [ ${#failed[@]} -gt 0 ]; then
    printf 'Failed: %s\n' "${failed[@]}" >&2
    exit 1
fi
