#!/usr/bin/env bash
# Builds ggml's CPU backend for this machine, as llama.cpp does, into VENV/lib/ggml.
# A prebuilt ggml may be ten times slower. Arguments after the first go to CMake.
# Usage: bench/peers/build_ggml.sh VENV [-DNAME=VALUE ...]
set -euo pipefail

venv=${1:?usage: build_ggml.sh VENV [-DNAME=VALUE ...]}
here=$(realpath "$(dirname "$0")")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

release=$("$here/fetch_llama_cpp.sh" "$venv" "$work")
echo "Building the ggml of $release into $venv/lib/ggml"

# ggml's own thread pool starts a graph sooner than OpenMP does.
cmake -S "$work/vendor/llama.cpp" -B "$work/build" -G Ninja --log-level=WARNING \
  -DCMAKE_BUILD_TYPE=Release -DCMAKE_SKIP_RPATH=ON -DBUILD_SHARED_LIBS=ON -DGGML_NATIVE=ON \
  -DCMAKE_CXX_FLAGS="-include '$here/whole_tile_config.h'" \
  -DGGML_OPENMP=OFF -DLLAMA_BUILD_{APP,COMMON,EXAMPLES,SERVER,TESTS,TOOLS}=OFF "${@:2}"
CCACHE_BASEDIR=$work CCACHE_NOHASHDIR=1 \
  cmake --build "$work/build" --target ggml-cpu -j "${JOBS:-$(nproc)}"

mkdir -p "$venv/lib/ggml"
install "$work"/build/bin/libggml-{base,cpu}.so "$venv/lib/ggml"
echo "$release" >"$venv/lib/ggml/source"
