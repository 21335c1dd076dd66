#!/usr/bin/env bash
# Runs the kernel tests on an emulated 64-bit ARM processor. It checks results, not speed.
#
# It needs Debian's qemu-user-static and mmdebstrap. The first argument is a folder in which ARM's
# Python and wheels are kept. Any others go to pytest, in place of the kernel tests:
#
#     scripts/check_arm.sh /tmp/arm tests/engine/test_machine.py
set -euo pipefail
folder=$(realpath -m "${1:?Name a folder for the ARM environment.}")
shift
cd "$(dirname "$0")/.."

if [[ ! -e $folder/system/usr/bin/python3.11 ]]; then
    mkdir -p "$folder"
    # This variant only unpacks, so it runs no ARM code.
    mmdebstrap --variant=extract --architectures=arm64 --include=python3,libstdc++6,libgomp1 \
        bookworm "$folder/system"
fi
if [[ ! -e $folder/wheels ]]; then
    python3 -m pip install --quiet --target "$folder/wheels" --only-binary=:all: \
        --python-version 3.11 --platform manylinux_2_28_aarch64 --platform manylinux_2_27_aarch64 \
        --platform manylinux_2_26_aarch64 --platform manylinux2014_aarch64 \
        . hypothesis pandas pytest pytest-xdist
fi

if (($# == 0)); then
    set -- tests/engine/test_{machine,functions,kernels,grids}.py
fi
# The source comes first, so that it hides the installed copy. An emulated process cannot start
# another, so the tests run in this one.
PYTHONPATH="$PWD/src:$folder/wheels" NUMBA_CACHE_DIR="$folder/kernels" \
    exec qemu-aarch64-static -cpu neoverse-n1 -L "$folder/system" \
    "$folder/system/usr/bin/python3.11" -m pytest -n0 "$@"
