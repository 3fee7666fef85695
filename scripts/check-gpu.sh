#!/usr/bin/env bash
# Builds the library, checks it on a GPU, and races it against PyTorch. It needs the GPU's compiler,
# CMake and PyTorch, and no network. docs/gpu-check.md is its manual.
# Usage: scripts/check-gpu.sh [DEVICE] [STEP...]
#   DEVICE  cuda:N or hip:N, and cuda:0 by default. `cpu` rehearses the steps that need no GPU.
#   STEP    build selftest streams python race ptx sanitize: all of these by default
#           check: selftest, streams, python and ptx
#           conformance: the whole C++ suite, which is slow
set -euo pipefail
cd "$(dirname "$0")/.."

device=cuda:0
if [[ ${1:-} =~ ^((cuda|hip):(0|[1-9][0-9]*)|cpu)$ ]]; then
  device=$1
  shift
fi
vendor=${device%:*}
case $vendor in
  cuda) folder=build/nvidia backends=(-DTILEMUL_CUDA=ON -DTILEMUL_HIP=OFF) ;;
  hip) folder=build/amd backends=(-DTILEMUL_CUDA=OFF -DTILEMUL_HIP=ON) ;;
  cpu) folder=build/rehearsal backends=(-DTILEMUL_CUDA=OFF -DTILEMUL_HIP=OFF) ;;
esac
library=$folder/src/libtilemul.so
selftest=$folder/bin/tilemul-selftest
python=${PYTHON:-python3}
notes=$folder/notes.txt
export PYTHONPATH=$PWD/$folder/python:$PWD/bench/gpu${PYTHONPATH:+:$PYTHONPATH} PYTHONUNBUFFERED=1
if command -v ninja >/dev/null; then export CMAKE_GENERATOR=${CMAKE_GENERATOR:-Ninja}; fi

# Each step is a process of its own. These two end it, and leave a note for the summary.
skip() { echo "$*" | tee "$notes" && exit 77; }
fail() { echo "$*" | tee "$notes" && exit 1; }

# Shows a command's output only if it fails.
quietly() {
  "$@" >"$folder/build.log" 2>&1 || { tail -n 40 "$folder/build.log" && return 1; }
}

configure() {
  # shellcheck disable=SC2086  # the flags are a list
  quietly cmake -S . -B "$folder" -DCMAKE_BUILD_TYPE=Release -DTILEMUL_BUILD_COMMAND=OFF \
    -DTILEMUL_BUILD_PYTHON=OFF -DTILEMUL_BUILD_TESTS=OFF "${backends[@]}" ${CMAKE_FLAGS:-} "$@"
}

compile() {
  quietly cmake --build "$folder" -j "${JOBS:-$(nproc)}" --target "$@"
}

# A machine's only HIP runtime may be PyTorch's, whose file has no version in its name.
lend_pytorchs_runtime() {
  local runtime
  [[ $vendor == hip && $("$selftest" hip:99 2>&1) == *"could not be loaded"* ]] || return 0
  runtime=$("$python" -c 'import torch; print(open("/proc/self/maps").read())' |
    grep -o '/.*/libamdhip64[^/]*$' | sed -n 1p) || return 0
  echo "Using the HIP runtime of PyTorch: $runtime"
  export LD_PRELOAD=$runtime${LD_PRELOAD:+:$LD_PRELOAD}
}

# Shows all but the lines that pass. They are kept, so that a crash or a hang leaves its place.
run_selftest() {
  "$@" "$selftest" "$device" 2>&1 | tee "$folder/selftest.log" | grep --line-buffered -v ': ok$'
}

need_gpu() {
  [[ $vendor != cpu ]] || skip "it needs a GPU"
}

# For tests that always take the first GPU.
make_the_device_first() {
  [[ $device == *:[1-9]* ]] || return 0
  local index=${device#*:} variable=${vendor^^}_VISIBLE_DEVICES visible
  IFS=, read -ra visible <<<"${!variable:-$(seq -s , 0 "$index")}"
  export "$variable=${visible[index]:--1}"
}

step_build() {
  configure
  if [[ $vendor == hip ]] && ! grep -q 'building the AMD backend' "$folder/build.log"; then
    grep 'tilemul:' "$folder/build.log" || :
    fail "it needs the amdclang++ of ROCm 7, or clang++-22 with lld-22"
  fi
  compile tilemul tilemul_selftest_command
}

step_selftest() {
  lend_pytorchs_runtime
  run_selftest env
}

step_ptx() {
  [[ $vendor == cuda ]] || skip "only CUDA has PTX"
  run_selftest env CUDA_FORCE_PTX_JIT=1
}

step_sanitize() {
  [[ $vendor == cuda ]] || skip "only CUDA has compute-sanitizer"
  PATH=$PATH:/usr/local/cuda/bin
  command -v compute-sanitizer >/dev/null || skip "there is no compute-sanitizer on PATH"
  run_selftest compute-sanitizer --tool memcheck --error-exitcode 1
}

step_streams() {
  need_gpu
  "$python" tests/gpu/stream_checks.py "$library" "$device"
}

step_python() {
  local module include executable
  for module in nanobind pytest numpy; do
    "$python" -c "import $module" 2>/dev/null || skip "$python has no $module"
  done
  include=$("$python" -c 'import sysconfig; print(sysconfig.get_path("include"))')
  [[ -e $include/Python.h ]] || skip "$python has no Python.h"
  executable=$("$python" -c 'import sys; print(sys.executable)')
  configure -DTILEMUL_BUILD_PYTHON=ON -DPython_EXECUTABLE="$executable"
  compile _core
  # Without the GPU its tests would skip, and pytest would call that a success.
  "$python" -c "import binding; binding.choose_device('$device')"
  make_the_device_first
  "$python" -m pytest -q tests/python/test_gpu.py | tee "$folder/pytest.log"
  tail -n 1 "$folder/pytest.log" >"$notes"
  grep -q passed "$notes" || fail "no test ran"
}

step_race() {
  # shellcheck disable=SC2086  # the suites are a list
  "$python" bench/gpu/race.py --device "$device" "$library" \
    ${SUITES:-$(echo bench/suites/{fused,models,matvec,mxfp4}.json)} | tee "$folder/race.md"
}

step_conformance() {
  need_gpu
  configure -DTILEMUL_BUILD_TESTS=ON -DTILEMUL_TEST_PARTS=cpu ||
    fail "it needs the packages of scripts/setup.sh build test"
  compile tilemul_tests
  make_the_device_first
  lend_pytorchs_runtime
  local tests=("$folder/tests/tilemul_tests" --gtest_filter="*/$vendor*")
  [[ $("${tests[@]}" --gtest_list_tests) == */$vendor* ]] || fail "the tests see no such GPU"
  "${tests[@]}" --gtest_brief=1
}

# Runs a step with a limit on its time, so that a kernel that hangs costs that step alone.
run_step() {
  local limit=${STEP_SECONDS:-180} state
  if [[ $1 == build || $1 == conformance ]]; then limit=0; fi
  state=$(declare -p device vendor folder backends library selftest python notes && declare -f)
  timeout --kill-after 10 "$limit" bash -euo pipefail -c "$state; step_$1" &
  trap 'kill $!; exit 130' INT TERM
  wait $!
}

if (($# == 0)); then
  set -- build selftest streams python race
  if [[ $vendor == cuda ]]; then set -- "$@" ptx sanitize; fi
fi
steps=()
for step; do
  if [[ $step == check ]]; then
    steps+=(selftest streams python ptx)
  elif declare -F "step_$step" >/dev/null; then
    steps+=("$step")
  else
    echo "check-gpu.sh: '$step' is no step, and only the first argument may be a device." >&2
    sed -n '4,8s/^# //p' scripts/check-gpu.sh >&2
    exit 2
  fi
done

mkdir -p "$folder"
summary=() failed=() skipped=()
for step in "${steps[@]}"; do
  echo "== $step, at $SECONDS s"
  : >"$notes"
  started=$SECONDS status=0
  if [[ " ${failed[*]} " == *" build "* || ($step != build && ! -x $selftest) ]]; then
    echo "not run, because it needs the build step to pass" | tee "$notes"
    status=1
  else
    run_step "$step" || status=$?
  fi
  case $status in
    0) verdict=passed ;;
    77) verdict=SKIPPED skipped+=("$step") ;;
    *) verdict=FAILED failed+=("$step") ;;
  esac
  if ((status == 124)); then echo "out of time; STEP_SECONDS sets the limit" >"$notes"; fi
  summary+=("$(printf '%-12s %-8s %4d s  %s' "$step" $verdict $((SECONDS - started)) "$(<"$notes")")")
done

echo "== summary for $device"
printf '%s\n' "${summary[@]}"
((${#skipped[@]} == 0)) || echo "== NOT CHECKED: ${skipped[*]}"
if ((${#failed[@]} > 0)); then
  echo "== FAILED in $SECONDS s: ${failed[*]}"
  exit 1
fi
echo "== passed in $SECONDS s"
