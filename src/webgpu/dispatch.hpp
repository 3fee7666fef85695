// What the planner hands to an executor. It is plain data, so that JavaScript can replay it too.
#pragma once

#include <array>
#include <compare>
#include <cstdint>

#include "formats/dtype.hpp"
#include "webgpu/addresses.hpp"

namespace tilemul::webgpu {

enum Axis : std::uint8_t { kM, kN, kK, kFirstBatchAxis };
inline constexpr int kBatchAxes = 3;
inline constexpr int kAxes = kFirstBatchAxis + kBatchAxes;

// Y is what a kernel writes, whatever that holds.
enum Role : std::uint8_t { kA, kB, kScales, kBias, kY };
inline constexpr int kRoles = 5;

enum class Content : std::uint8_t { absent, floats, codes, scales };

// How a shader reaches one operand. The type counts only for vectors, and is otherwise a parameter.
struct Access {
  auto operator<=>(const Access&) const = default;

  Content content = Content::absent;
  Axis along = kM;
  bool is_vector = false;
  bool is_ragged = false;  // its last quad ends in padding
  std::uint8_t type = 0;
  Role owner = kA;  // of its binding
  bool is_writable = false;
};

// All that the text of a shader depends on.
struct Shader {
  auto operator<=>(const Shader&) const = default;

  std::uint8_t kernel = 0;
  bool has_activation = false;
  bool is_misaligned =
      false;  // a float that it moves, or a word of codes that it writes, may lie in two words
  std::array<Access, kRoles> operands{};
};

// The uniforms. kernels/common.wgsl describes them.
struct Parameters {
  struct Operand {
    auto operator<=>(const Operand&) const = default;

    std::array<std::uint32_t, 4> strides;
    std::array<std::uint32_t, 4> block_strides;
    std::array<std::uint32_t, 4> batch;
    std::uint32_t kind;
    std::array<std::uint32_t, 3> padding;
  };

  auto operator<=>(const Parameters&) const = default;

  std::array<std::uint32_t, 3> begin;
  std::uint32_t part_depth;
  std::array<std::uint32_t, 3> end;
  std::uint32_t parts;
  std::array<std::uint32_t, kBatchAxes> batch;
  std::uint32_t activation;
  std::uint32_t alpha_bits;
  std::uint32_t beta_bits;
  std::uint32_t rule;
  std::uint32_t filler;
  std::array<Operand, kRoles> operands;
};

struct Binding {
  BufferId buffer = nullptr;
  std::int64_t offset = 0;
  std::int64_t bytes = 0;  // 0 if its operand is absent or shares another's
};

// The uniforms are binding 0, and each role follows.
constexpr int binding_number(int role) {
  return role + 1;
}

struct Dispatch {
  Shader shader;
  Parameters parameters{};
  std::array<Binding, kRoles> bindings;
  std::array<std::uint32_t, 3> grid{};
};

}  // namespace tilemul::webgpu
