#!/usr/bin/env bash
# Installs the Debian or Ubuntu packages that are missing for the given purposes.
# Usage: scripts/setup.sh [build] [test] [emulated] [gpu] [amd] [webgpu] [web] [command] [docs] [arm]
#                         [lint] [python]
set -euo pipefail

missing=()

# Each check looks for the thing itself, so a copy from outside apt is as good as the package.
need_program() {
  command -v "$1" >/dev/null || missing+=("$2")
}

need_header() {
  printf '#if !__has_include(<%s>)\n#error\n#endif\n' "$1" |
    "${CXX:-c++}" -std=c++17 -x c++ -E - >/dev/null 2>&1 || missing+=("$2")
}

# By the package lists at hand.
is_offered() {
  command -v "$1" >/dev/null || apt-cache show "$1" >/dev/null 2>&1
}

for purpose in "$@"; do
  case $purpose in
    build)
      need_program "${CXX:-c++}" g++
      need_program cmake cmake
      need_program ninja ninja-build
      need_header CLI/CLI.hpp libcli11-dev
      need_header csv.h libcsv-dev
      need_header fmt/core.h libfmt-dev
      need_header nlohmann/json.hpp nlohmann-json3-dev
      need_header openssl/evp.h libssl-dev
      need_header unicode/regex.h libicu-dev
      need_header yaml-cpp/parser.h libyaml-cpp-dev
      ;;
    test)
      need_program ccache ccache
      need_header gtest/gtest.h libgtest-dev
      need_header gmock/gmock.h libgmock-dev
      need_header benchmark/benchmark.h libbenchmark-dev
      ;;
    emulated)
      if [[ $(uname -sm) == "Linux x86_64" ]]; then
        need_program qemu-x86_64 qemu-user
        need_header simde/x86/avx512.h libsimde-dev
      fi
      ;;
    gpu)
      need_header boost/context/fiber.hpp libboost-context-dev
      need_header zstd.h libzstd-dev
      ;;
    amd)
      # A compiler for AMD's GPUs, its linker and its disassembler. Ask for these after the others,
      # whose installation brings the package lists up to date.
      if command -v apt-get >/dev/null && is_offered clang-22; then
        need_program clang++-22 clang-22
        need_program ld.lld-22 lld-22
        need_program llvm-objdump-22 llvm-22
      fi
      ;;
    web)
      need_program clang++-22 clang-22
      need_program wasm-ld-22 lld-22
      for package in wasi-libc lib{c++,c++abi,clang-rt}-22-dev-wasm32; do
        dpkg -s "$package" >/dev/null 2>&1 || missing+=("$package")
      done
      ;;
    webgpu | command)
      need_program pkg-config pkg-config
      [[ $purpose == command ]] || /sbin/ldconfig -p | grep libvulkan.so.1 >/dev/null || missing+=(libvulkan1)
      # Ubuntu has Chromium only as a snap. The tests of pages skip without it.
      if ! grep -qsi ubuntu /etc/os-release && command -v apt-get >/dev/null; then
        need_program chromium chromium
      fi
      ;;
    docs)
      need_program pkg-config pkg-config
      ;;
    arm)
      need_program aarch64-linux-gnu-g++ g++-aarch64-linux-gnu
      need_program qemu-aarch64 qemu-user
      [[ -d /usr/src/googletest ]] || missing+=(googletest)
      ;;
    lint)
      need_program "${CLANG_FORMAT:-clang-format}" clang-format
      if [[ -z ${CLANG_TIDY:-} ]] && is_offered clang-tidy-22; then
        need_program clang-tidy-22 clang-tidy-22
      else
        need_program "${CLANG_TIDY:-clang-tidy}" clang-tidy
      fi
      ;;
    python)
      need_program python3 python3
      python3 -c 'import ensurepip, venv' 2>/dev/null || missing+=(python3-venv)
      include=$(python3 -c 'import sysconfig; print(sysconfig.get_path("include"))' 2>/dev/null || :)
      [[ -e $include/Python.h ]] || missing+=(python3-dev)
      ;;
    *)
      echo "setup.sh: '$purpose' is none of build, test, emulated, gpu, amd, webgpu, web," \
        "command, docs, arm, lint and python" >&2
      exit 2
      ;;
  esac
done

((${#missing[@]} > 0)) || exit 0

if ! command -v apt-get >/dev/null; then
  echo "There is no apt-get here. Install your system's equivalents of these Debian packages," \
    "then try again: ${missing[*]}" >&2
  exit 1
fi

as_root=(env DEBIAN_FRONTEND=noninteractive)
if ((EUID != 0)); then
  if ! command -v sudo >/dev/null; then
    echo "There is no sudo here. Run this as root, then try again:" \
      "apt-get install ${missing[*]}" >&2
    exit 1
  fi
  as_root=(sudo "${as_root[@]}")
fi

echo "Installing missing packages with apt-get: ${missing[*]}"
# One unreachable repository fails the update, yet the others may hold all that is needed.
"${as_root[@]}" apt-get update -qq || echo "apt-get update failed; trying the lists at hand" >&2
"${as_root[@]}" apt-get install -y -qq --no-install-recommends "${missing[@]}"
