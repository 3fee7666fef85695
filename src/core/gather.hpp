// A gather_matmul in canonical form.
#pragma once

#include <cstdint>
#include <cstring>
#include <optional>

#include "core/problem.hpp"

namespace tilemul::core {

// A vector of int32 or int64, at any alignment.
struct Index {
  std::int64_t operator[](std::int64_t row) const {
    const auto read = [&](auto value) {
      std::memcpy(&value, data + row * stride, sizeof value);
      return std::int64_t{value};
    };
    return is_wide ? read(std::int64_t{}) : read(std::int32_t{});
  }

  const std::byte* data = nullptr;
  std::int64_t stride = 0;
  bool is_wide = false;
};

struct Gather {
  Problem problem;  // all the rows, as if each had chosen expert 0
  std::int64_t experts = 0;
  Offsets expert_strides{};  // of b, its scales and the bias
  Index expert_of;
  std::optional<Index> a_row_of;
};

}  // namespace tilemul::core
