#!/usr/bin/env bash
# Fuzzes the shape-list readers under ASan and UBSan. Needs clang++ with libFuzzer.
# Usage: scripts/fuzz.sh [SECONDS [LIBFUZZER_OPTION...]]
set -euo pipefail
cd "$(dirname "$0")/.."
root=$PWD
work=$root/build/fuzz
seconds=${1:-120}
mkdir -p "$work"/{objects,corpus,includes}

# The readers need no built-in suite.
cat >"$work/embedded.cpp" <<'END'
#include "bench/embedded.hpp"
std::span<const tilemul::bench::EmbeddedFile> tilemul::bench::embedded_files() { return {}; }
END

flags=(-std=c++20 -O1 -gline-tables-only "-fsanitize=fuzzer,address,undefined"
       -fno-sanitize-recover=all -I. -Isrc -Iinclude)
compiler=(clang++)
if command -v ccache >/dev/null; then compiler=(ccache clang++); fi
objects=()
for source in bench/records/{workload_manifest,record,digest}.cpp bench/{files,workloads}/*.cpp \
              bench/output/text.cpp tests/bench/fuzz_readers.cpp "$work/embedded.cpp"; do
  objects+=("$work/objects/$(basename "$source" .cpp).o")
  printf '%s\0' "$source" -o "${objects[-1]}"
done >"$work/jobs"
xargs -0 -n3 -P"$(nproc)" "${compiler[@]}" "${flags[@]}" -c <"$work/jobs"
clang++ "${flags[@]}" "${objects[@]}" -lcsv -lfmt -licui18n -licuuc -lyaml-cpp -lcrypto -o "$work/fuzz_readers"

cp tests/bench/data/lists/* bench/suites/{attention,decode,matvec}.json "$work/corpus"
# Includes are looked for here, where the fuzzer writes nothing that could include further files.
cp tests/bench/data/lists/benchdnn*.txt "$work/includes"
cd "$work/includes"
exec ../fuzz_readers ../corpus -max_total_time="$seconds" -max_len=2048 -timeout=60 \
  -artifact_prefix="$work/" -print_final_stats=1 "${@:2}"
