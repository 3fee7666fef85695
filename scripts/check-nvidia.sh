#!/usr/bin/env bash
# Builds the library, checks it on the first NVIDIA GPU, and races it against PyTorch. It needs CUDA,
# CMake and PyTorch, and no network. With GoogleTest and nlohmann-json it runs the conformance tests too.
# Usage: scripts/check-nvidia.sh [STEP...]    of build, check, sanitize and race; all by default
set -euo pipefail
cd "$(dirname "$0")/.."

folder=build/nvidia
library=$folder/src/libtilemul.so
selftest=$folder/bin/tilemul-selftest
python=${PYTHON:-python3}
export PYTHONPATH=bench/gpu${PYTHONPATH:+:$PYTHONPATH} PYTHONUNBUFFERED=1

configure() {
  cmake -S . -B $folder -DCMAKE_BUILD_TYPE=Release -DTILEMUL_BUILD_COMMAND=OFF "$@" >/dev/null
}

step_build() {
  local targets=(tilemul tilemul_selftest_command)
  if configure -DTILEMUL_BUILD_TESTS=ON 2>/dev/null; then
    targets+=(tilemul_tests)
  else
    echo "The conformance tests are left out, because their dependencies are missing."
    configure -DTILEMUL_BUILD_TESTS=OFF
  fi
  cmake --build $folder -j "$(nproc)" --target "${targets[@]}" >/dev/null
}

# Shows all but the lines that pass.
failures() {
  "$@" | grep -v ': ok$'
}

step_check() {
  failures $selftest cuda:0
  echo "Again from the PTX for sm_80, as a later chip would run it:"
  CUDA_FORCE_PTX_JIT=1 failures $selftest cuda:0
  "$python" tests/gpu/stream_checks.py $library
  if [[ -x $folder/tests/tilemul_tests ]]; then
    $folder/tests/tilemul_tests --gtest_brief=1 --gtest_filter='*/cuda*'
  fi
}

step_sanitize() {
  failures compute-sanitizer --tool memcheck --error-exitcode 1 $selftest cuda:0
}

step_race() {
  "$python" bench/gpu/race.py $library bench/suites/{fused,models,matvec}.json
}

(($# > 0)) || set -- build check sanitize race
for step; do
  declare -F "step_$step" >/dev/null ||
    { echo "check-nvidia.sh: '$step' is none of build, check, sanitize and race" >&2 && exit 2; }
  echo "== $step, at $SECONDS s"
  "step_$step"
done
echo "== passed in $SECONDS s"
