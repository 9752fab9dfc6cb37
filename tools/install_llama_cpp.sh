#!/bin/sh
# llama.cpp for the tests of GGUF files, unless it is there already: install_llama_cpp.sh
# It comes from conda-forge, into .venv/llama.cpp. If this fails, those tests skip and say why.
prefix="$(cd "$(dirname "$0")/.." && pwd)/.venv/llama.cpp"
command -v llama-server >/dev/null && exit 0
[ -x "$prefix/bin/llama-server" ] && exit 0
for installer in micromamba mamba conda; do
    command -v "$installer" >/dev/null || continue
    "$installer" create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge \
        'llama.cpp>=9222=cpu*' >/dev/null && exit 0
done
echo "No llama.cpp could be installed. Put micromamba or llama-server on the PATH." >&2
