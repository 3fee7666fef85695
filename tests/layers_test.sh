#!/usr/bin/env bash
# The library includes only its own files, and kernels include nothing that core or a planner may
# change, so that such an edit rebuilds none of them.
# Usage: layers_test.sh SRC
set -euo pipefail
cd "$1"

status=0
refuse() {
  echo "$1" >&2
  status=1
}

includes_of() {
  sed -nE 's/^#include "(.*)"/\1/p' "$@" | sort -u
}

mapfile -t files < <(find . -name '*.[ch]pp' -o -name '*.cu' -o -name '*.cuh')
for header in $(includes_of "${files[@]}"); do
  [[ -f $header && $header != *..* ]] || refuse "src includes $header, which is not in src"
done

# These are closed under inclusion: each includes only others of the list.
shopt -s globstar
leaves=(core/types.hpp formats/{dtype,format,mxfp4*,sides}.hpp formats/descriptors/*.hpp
        cpu/{kernel,prefetcher,quantized/kernel}.hpp cpu/{kernels,decoders}/**/*.hpp
        gpu/kernels/* gpu/{amd,nvidia}/*.cu*)
for file in cpu/isa/*pp; do
  # These choose among the sets, and hold no kernel.
  [[ $file =~ /(arm.cpp|x86.cpp|candidates.hpp|quantized_routines.hpp)$ ]] || leaves+=("$file")
done
for header in $(includes_of "${leaves[@]}"); do
  [[ " ${leaves[*]} " == *" $header "* ]] || refuse "a kernel includes $header"
done
exit $status
