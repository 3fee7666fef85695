// A gather_matmul in canonical form.
#pragma once

#include <cstdint>
#include <cstring>

#include "core/problem.hpp"

namespace tilemul::core {

struct Gather {
  std::int64_t expert_of(std::int64_t row) const {
    const auto read = [&](auto value) {
      std::memcpy(&value, index + row * index_stride, sizeof value);
      return std::int64_t{value};
    };
    return index_is_wide ? read(std::int64_t{}) : read(std::int32_t{});
  }

  Problem problem;  // all the rows, as if each had chosen expert 0
  std::int64_t experts = 0;
  Offsets expert_strides{};  // of b, its scales and the bias
  const std::byte* index = nullptr;
  std::int64_t index_stride = 0;
  bool index_is_wide = false;
};

}  // namespace tilemul::core
