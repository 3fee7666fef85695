// Takes the place of src/cpu/isa/amx_instructions.hpp in the emulated build.
#pragma once

#include "emulation/amx_model.hpp"

namespace tilemul::cpu {
namespace {

using Tiles = test::TileModel;

}  // namespace
}  // namespace tilemul::cpu
