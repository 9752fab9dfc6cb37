#!/bin/sh
# Installs torch for the given Python. On Linux the default build brings gigabytes of CUDA 13,
# so an older NVIDIA driver or card gets the build for CUDA 12, and a machine without a GPU the CPU build.
set -eu
python=$1
version=2.13.0

if "$python" -c "import torch" 2>/dev/null; then
    exit 0
fi
# The driver's major version, and the oldest card's compute capability in tenths. Both are empty without a GPU.
read -r driver card <<END
$(nvidia-smi --query-gpu=driver_version,compute_cap --format=csv,noheader 2>/dev/null |
    sed -n 's/^\([0-9][0-9]*\)[0-9.]*, *\([0-9][0-9]*\)\.\([0-9]\).*/\1 \2\3/p' | sort -n -k 2)
END
if [ "$(uname -s)" != Linux ] || { [ "${driver:-0}" -ge 580 ] && [ "$card" -ge 75 ]; }; then
    "$python" -m pip install "torch==$version"
elif [ "${driver:-0}" -ge 525 ] && [ "$card" -ge 50 ] && [ "$card" -le 90 ]; then
    "$python" -m pip install "torch==$version" --index-url https://download.pytorch.org/whl/cu126
else
    if command -v nvidia-smi >/dev/null; then
        echo "torch $version cannot use this GPU, so the CPU build is installed. It needs compute capability 5.0 and" \
            "driver 525 at least, or driver 580 for a card above 9.0." >&2
    fi
    # pip's own sources come first, for mirrors that carry the CPU build; then PyTorch's downloads.
    "$python" -m pip install "torch==$version+cpu" 2>/dev/null ||
        "$python" -m pip install "torch==$version+cpu" --index-url https://download.pytorch.org/whl/cpu
fi
