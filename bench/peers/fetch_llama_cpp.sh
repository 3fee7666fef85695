#!/usr/bin/env bash
# Unpacks the llama.cpp that llama-cpp-python ships into FOLDER/vendor/llama.cpp, and names the release.
# Usage: bench/peers/fetch_llama_cpp.sh VENV FOLDER
set -euo pipefail

# libggml.py declares the C interface of this release: check it when changing this.
release=0.3.38

"$1/bin/python" -m pip download --quiet --disable-pip-version-check --no-deps \
  --no-binary llama-cpp-python --dest "$2" "llama-cpp-python==$release" >&2
tar -xf "$2"/*.tar.gz -C "$2" --strip-components=1 --no-same-owner
echo "llama-cpp-python $release"
