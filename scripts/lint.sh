#!/usr/bin/env bash
# Runs the linters, with warnings as errors. `make lint` and `make format` install them first.
# Usage: scripts/lint.sh              check everything
#        scripts/lint.sh tidy PATH... run clang-tidy on these files or folders alone
#        scripts/lint.sh reformat     rewrite the sources in the project's format
set -euo pipefail
cd "$(dirname "$0")/.."

clang_format=${CLANG_FORMAT:-clang-format}
# Version 22 passes over system headers, which halves its time.
clang_tidy=${CLANG_TIDY:-$(command -v clang-tidy-22 || echo clang-tidy)}
python_tools=build/lint-venv/bin
package_python=$PWD/build/python-venv/bin/python
deno=$(PATH=$PWD/build/deno/bin:$PATH command -v deno || echo deno)
folders=(bench examples include integrations python src tests web)

format_sources() {
  find "${folders[@]}" \( -name '*.[ch]' -o -name '*.[ch]pp' -o -name '*.cu' -o -name '*.cuh' \) -print0 |
    xargs -0 "$clang_format" "$@"
}

# Replaces each source that the build joins to others by the joined one: see cmake/Join.cmake.
as_compiled() {
  local joined source
  mapfile -t joined < <(find build/lint -path '*/joined/*.cpp')
  while read -r source; do
    grep -lF "\"$source\"" "${joined[@]}" || echo "$source"
  done | sort -u | tr '\n' '\0'
}

# Headers are checked through the files that include them.
tidy() {
  # Huge pages spare it a tenth of its time.
  export GLIBC_TUNABLES=glibc.malloc.hugetlb=1:glibc.malloc.top_pad=67108864
  rm -rf build/lint/{,*/,*/*/}joined
  cmake --preset lint --log-level=WARNING -DPython_EXECUTABLE="$package_python" >/dev/null
  # The CUDA driver and its stand-in need the toolkit's header, and are checked only where built.
  local skipped='*/cuda/*'
  if grep -q nvidia/cuda/ build/lint/compile_commands.json; then skipped=; fi
  # The AMD driver's images need the folder that its build names.
  local images='*/hip/images.cpp'
  if grep -q amd/hip/ build/lint/compile_commands.json; then images=; fi
  local arm=(\( -path '*/isa/neon*' -o -path '*/isa/arm.cpp' \))
  local each=(xargs -0 -r -I {} -P "${JOBS:-$(nproc)}" "$clang_tidy" --quiet {})
  local as_built=(-p build/lint --extra-arg=-Wno-unknown-warning-option
    --extra-arg=-Wno-ignored-optimization-argument)
  {
    find "$@" \( -name '*.c' -o -name '*.cpp' \) -not -path "$skipped" -not -path "$images" \
      -not -path 'web/*' -not "${arm[@]}" | as_compiled | "${each[@]}" "${as_built[@]}" || local failed=1
    find "$@" -name '*.cpp' "${arm[@]}" -print0 |
      "${each[@]}" -- --target=aarch64-linux-gnu -march=armv8.6-a -std=c++20 -Wall -Wextra \
        -Wshadow -I"$PWD/src" -I"$PWD/include" || local failed=1
    find "$@" -path 'web/*.cpp' -print0 |
      "${each[@]}" -- --target=wasm32-wasi -Wno-deprecated -std=c++20 -Wall -Wextra -Wshadow \
        -I"$PWD/src" -I"$PWD/include" || local failed=1
    # No file of ours includes the decoders. The build writes those that do.
    if [[ " $* " == *" src "* || $* == *decoders* ]]; then
      printf '%s\0' build/lint/src/decoders/portable_all.cpp |
        "${each[@]}" -- -std=c++20 -Wall -Wextra -Wshadow -I"$PWD/src" || local failed=1
    fi
    # GPU kernels are checked as the simulator compiles them, for each vendor's newest chip.
    local kernel=(-- -x c++ -std=c++20 -Wall -Wextra -Wshadow -Wno-unknown-pragmas
      -DTILEMUL_ARCHITECTURE='""' -I"$PWD"/{tests/simulator/include,src,include,tests})
    find "$@" -regex '.*/\(kernels\|nvidia\|probes\)/[^/]*[.]cu' -print0 |
      "${each[@]}" "${kernel[@]}" -DTILEMUL_SIMULATED_SM=90 || local failed=1
    find "$@" -regex '.*/amd/[^/]*[.]cu' -print0 |
      "${each[@]}" "${kernel[@]}" -DTILEMUL_GFX=950 || local failed=1
    return "${failed:-0}"
  } 2>&1 | sed -e '/^[0-9]* warnings\? generated\.$/d' -e '/) Processing file /d'
}

case ${1:-check} in
  check)
    echo "clang-format"
    format_sources --dry-run --Werror
    echo "ruff"
    $python_tools/ruff format --check
    $python_tools/ruff check
    echo "shellcheck"
    git ls-files -z '*.sh' .ci/run integrations/ggml/tilemul-run.in | xargs -0 $python_tools/shellcheck
    echo "deno"
    (cd web && "$deno" fmt --quiet --check && "$deno" lint --quiet && "$deno" check --quiet ./*.js page/*.js)
    echo "mypy"
    $python_tools/mypy --config-file mypy.ini
    $python_tools/mypy --config-file pyproject.toml --python-executable "$package_python"
    echo "clang-tidy"
    tidy "${folders[@]}"
    ;;
  tidy)
    tidy "${@:2}"
    ;;
  reformat)
    format_sources -i
    (cd web && "$deno" fmt --quiet)
    $python_tools/ruff check --select I --fix --quiet
    $python_tools/ruff format
    ;;
  *)
    echo "lint.sh: '$1' is none of check, tidy and reformat" >&2
    exit 2
    ;;
esac
