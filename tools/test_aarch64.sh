#!/usr/bin/env bash
# Cross-build the core for AArch64, and run the core, operator and compile tests under emulation.
# Needs micromamba, and Debian's gcc-aarch64-linux-gnu, libc6-dev-arm64-cross and qemu-user.
# Usage, from the checkout's root: test_aarch64.sh HOST_PYTHON [PYTEST_ARGUMENT...]
set -euo pipefail
host=$1
shift
version=3.12
base=$PWD/build/aarch64
prefix=$base/python
python=$prefix/bin/emulated-python

if [ ! -x "$python" ]; then
    micromamba create --quiet --yes --prefix "$prefix" --platform linux-aarch64 \
        --channel conda-forge "python=$version"
    "$host" -m pip install --quiet --target "$prefix/lib/python$version/site-packages" --upgrade \
        --python-version $version --only-binary :all: \
        --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 \
        --group build --group wheel-test capstone unicorn pandas threadpoolctl
    # With -0 this script is `sys.executable`, so the tests' own subprocesses are emulated too.
    printf '#!/bin/sh\nexec qemu-aarch64 -L /usr/aarch64-linux-gnu -0 "$0" "%s" "$@"\n' \
        "$prefix/bin/python$version" > "$python"
    chmod +x "$python"
fi

# On QEMU 7's default processor, NumPy's own matrix products are wrong.
export QEMU_CPU=neoverse-n1

# The generated C suits any processor, so the host writes it, at full speed.
"$host" setup.py --quiet --version
export CC=aarch64-linux-gnu-gcc LDSHARED="aarch64-linux-gnu-gcc -shared"
rm -rf "$base/lib/pyautograd"
"$python" setup.py --quiet build --build-base "$base" --build-lib "$base/lib"
PYTHONPATH=$base/lib "$python" -m pytest --quiet --numprocesses auto --dist worksteal \
    tests/_C tests/kernels tests/ops tests/compiler "$@"
