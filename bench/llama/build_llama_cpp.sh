#!/usr/bin/env bash
# Builds llama.cpp's programs for this machine, with its default options, into FOLDER/build/bin.
# Usage: bench/llama/build_llama_cpp.sh VENV FOLDER TARGET...
set -euo pipefail

venv=${1:?usage: build_llama_cpp.sh VENV FOLDER TARGET...} folder=$2
peers=$(realpath "$(dirname "$0")/../peers")
if [[ ! -d $folder/vendor ]]; then "$peers/fetch_llama_cpp.sh" "$venv" "$folder"; fi
# The server's page would be downloaded, and nothing here needs HTTPS.
cmake -S "$folder/vendor/llama.cpp" -B "$folder/build" -G Ninja --log-level=WARNING \
  -DCMAKE_CXX_FLAGS="-include '$peers/whole_tile_config.h'" \
  -DCMAKE_BUILD_TYPE=Release -DLLAMA_BUILD_{APP,EXAMPLES,SERVER}=OFF -DLLAMA_OPENSSL=OFF
cmake --build "$folder/build" -j "${JOBS:-$(nproc)}" --target "${@:3}"
