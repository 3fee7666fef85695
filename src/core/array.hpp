// A caller's view, checked and with its strides in bytes.
#pragma once

#include <tilemul/tilemul.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>

#include "core/failure.hpp"
#include "formats/dtype.hpp"

namespace tilemul::core {

using formats::Type;

// Only the first `rank` entries of the two lists are set: clearing all 64 would cost a tiny
// product more than its arithmetic.
struct Array {
  // Refuses a view that is malformed, or whose sizes overflow. `argument` names it in messages.
  Array(const tilemul_view* view, const char* argument);

  List dims() const { return {shape.data(), static_cast<std::size_t>(rank)}; }

  // Moves axis 0 to the last but one if `trans_batch`, and then swaps the last two if `trans`.
  void permute(bool trans, bool trans_batch);

  void require_device(tilemul_device expected) const;
  void require_strided() const;
  void require_data() const;
  void require_writable() const;

  const char* name;
  const tilemul_view* source;
  std::byte* data;
  Type type;
  bool packed;  // then the last two strides mean what the backend that packed it says
  bool empty;
  int rank;
  std::array<std::int64_t, TILEMUL_MAX_RANK> shape;
  std::array<std::int64_t, TILEMUL_MAX_RANK> strides;  // 0 where the extent is 1

  // The bytes touched are [data + lowest, data + lowest + span).
  std::int64_t lowest = 0;
  std::int64_t span = 0;

 private:
  void read_shape();
  void read_strides();
};

// "a is [2, 3]", with the shape as the caller gave it.
std::string describe(const Array& array);

// "cpu", "cuda:0"
std::string name_of(tilemul_device device);

}  // namespace tilemul::core
