#!/bin/sh
# Installs torch for the given Python. On Linux the default build brings gigabytes of CUDA 13,
# so a machine whose NVIDIA driver is older gets the build for CUDA 12, and one without a driver the CPU build.
set -eu
python=$1
version=2.13.0

if "$python" -c "import torch" 2>/dev/null; then
    exit 0
fi
# The newest CUDA that the driver can run, or 0 without one.
cuda=$(nvidia-smi 2>/dev/null | sed -n 's/.*CUDA Version: *\([0-9]*\).*/\1/p')
if [ "$(uname -s)" != Linux ] || [ "${cuda:-0}" -ge 13 ]; then
    "$python" -m pip install "torch==$version"
elif [ "${cuda:-0}" -eq 12 ]; then
    "$python" -m pip install "torch==$version" --index-url https://download.pytorch.org/whl/cu126
else
    [ -z "$cuda" ] || echo "The NVIDIA driver is too old for torch $version, so the CPU build is installed." >&2
    # pip's own sources come first, for mirrors that carry the CPU build; then PyTorch's downloads.
    "$python" -m pip install "torch==$version+cpu" 2>/dev/null ||
        "$python" -m pip install "torch==$version+cpu" --index-url https://download.pytorch.org/whl/cpu
fi
