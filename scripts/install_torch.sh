#!/bin/sh
# Installs torch for the given Python. On Linux the default build brings gigabytes of CUDA,
# so a machine without an NVIDIA GPU gets the CPU build.
set -eu
python=$1
version=2.13.0

if "$python" -c "import torch" 2>/dev/null; then
    exit 0
elif [ "$(uname -s)" != Linux ] || nvidia-smi -L >/dev/null 2>&1; then
    "$python" -m pip install "torch==$version"
else
    # pip's own sources come first, for mirrors that carry the CPU build; then PyTorch's downloads.
    "$python" -m pip install "torch==$version+cpu" 2>/dev/null ||
        "$python" -m pip install "torch==$version+cpu" --index-url https://download.pytorch.org/whl/cpu
fi
