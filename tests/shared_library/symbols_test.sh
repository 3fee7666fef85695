#!/usr/bin/env bash
# The shared library exports exactly the functions of its C headers, needs only the standard
# libraries, calls nothing that prints or exits, and is under 5 MB without its GPU kernels.
# Usage: symbols_test.sh LIBRARY HEADERS [GPU_IMAGE...]
set -euo pipefail
library=$1 headers=$2

fail() {
  echo "$library $*" >&2
  exit 1
}

declared=$(sed -nE 's/^TILEMUL_API .*(tilemul_[a-z0-9_]+)\(.*/\1/p' "$headers"/*.h | sort)
exported=$(nm -D --defined-only "$library" | awk '$2 != "A" { sub(/@.*/, "", $3); print $3 }' | sort)
diff <(echo "$declared") <(echo "$exported") || fail "differs from its headers (<) in its exports (>)"

needed=$(readelf -d "$library" | sed -nE 's/.*NEEDED.*\[(.*)\]/\1/p')
if grep -Ev '^(lib(c|m|dl|pthread|gcc_s|stdc\+\+|c\+\+|c\+\+abi)\.so|ld-linux)' <<<"$needed"; then
  fail "needs more than the standard libraries"
fi

imported=$(nm -D --undefined-only --demangle "$library" | awk '{ sub(/@.*/, "", $2); print $2 }')
if grep -Ex '(__)?v?f?printf(_chk)?|f?puts|perror|exit|__assert_fail|std::c(out|err|log)' \
  <<<"$imported"; then
  fail "can print or exit"
fi

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
strip -o "$work/stripped" "$library"
bytes=$(($(wc -c <"$work/stripped") - $(cat /dev/null "${@:3}" | wc -c)))
((bytes < 5000000)) || fail "takes $bytes bytes without its GPU kernels"
