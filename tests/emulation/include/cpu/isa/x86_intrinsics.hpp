// Takes the place of src/cpu/isa/x86_intrinsics.hpp in the emulated build.
#pragma once

#include "emulation/intrinsics.hpp"

#define TILEMUL_KEEP_IN_REGISTER(vector) static_cast<void>(vector)
#define TILEMUL_INSTRUCTION(meaning, ...) meaning
