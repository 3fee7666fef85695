#!/usr/bin/env bash
# Installs a build, moves the tree, then builds and runs the examples against it as a user would.
# Usage: install_test.sh BUILD_DIR EXAMPLES_DIR LIBDIR HAS_COMMAND, with CMAKE, CC and CXX set.
set -euo pipefail
build=$1 examples=$2 libdir=$3 has_command=$4

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
prefix=$work/moved

expect_output() {
  diff <(printf '%b\n' "$1") <("${@:2}" || echo "exit status $?")
}

"$CMAKE" --install "$build" --prefix "$work/installed"
mv "$work/installed" "$prefix"

expect_output 'tilemul.h\ntilemul.hpp\nwebgpu.h\nwebgpu.hpp' ls "$prefix/include/tilemul"
grep -q 'Apache License' "$prefix/share/doc/tilemul/LICENSE"

read -ra flags < <(PKG_CONFIG_PATH=$prefix/$libdir/pkgconfig \
  pkg-config --static --cflags --libs tilemul)
"$CC" -std=c99 -Wall -Wextra -pedantic -Werror -include tilemul/webgpu.h "$examples/product.c" \
  "${flags[@]}" -o "$work/product"
expect_output '22 28\n49 64' env LD_LIBRARY_PATH="$prefix/$libdir" "$work/product"

"$CMAKE" -S "$examples" -B "$work/examples" -DCMAKE_PREFIX_PATH="$prefix"
grep -qF "tilemul_DIR:PATH=$prefix/" "$work/examples/CMakeCache.txt"
"$CMAKE" --build "$work/examples"
expect_output '22 28\n49 64' "$work/examples/product"
expect_output '0 29\n19 65' "$work/examples/linear_layer"
expect_output '96 32' "$work/examples/experts"

# A program of any kind shows whether the launcher finds its libraries.
"$prefix/bin/tilemul-run" grep -qF "$prefix/$libdir/tilemul/libtilemul-preload.so" /proc/self/maps
test -f "$prefix/$libdir/tilemul/libggml-tilemul.so"
test -f "$prefix/$libdir/tilemul/libtilemul-onnxruntime.so"

if ((has_command)); then "$prefix/bin/tilemul" list fused --csv; fi
