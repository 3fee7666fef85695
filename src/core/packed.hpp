// Packed weights, whichever backend laid them out. Every layout stores the matrices of the batch
// one after another, and a matrix as groups of whole columns, so parts are a change of address.
#pragma once

#include <tilemul/tilemul.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "core/array.hpp"

namespace tilemul::core {

class Packed {
 public:
  // The bytes that op(b) takes in this layout.
  static std::int64_t size_of(const Array& weights, PackedLayout layout);

  // Describes `memory`, which is yet to be filled. `owner` is null for the caller's memory.
  Packed(const Array& weights, PackedLayout layout, std::byte* memory, std::shared_ptr<void> owner);
  Packed(const Packed& other);
  Packed& operator=(const Packed&) = delete;

  Packed select(std::int64_t index) const;
  Packed columns(std::int64_t begin, std::int64_t end) const;

  const tilemul_view& view() const { return view_; }
  std::int64_t nbytes() const;
  std::int64_t column_alignment() const { return layout_.column_multiple; }

 private:
  void point_view_at_self();

  PackedLayout layout_;
  std::shared_ptr<void> owner_;
  std::vector<std::int64_t> shape_;
  std::vector<std::int64_t> strides_;  // the last two are 1 and the length of a column
  tilemul_view view_{};
};

}  // namespace tilemul::core
