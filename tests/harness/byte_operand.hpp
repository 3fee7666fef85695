#pragma once

#include "harness/layout.hpp"

#include <cstdint>
#include <span>
#include <string>

namespace tilemul::test {

// An array of bytes in a target's memory, between guard pages. Its gaps hold 0xFF.
class ByteOperand {
 public:
  // An input holds `bytes`. An output awaits them, and starts with every bit of them wrong.
  ByteOperand(const Target& target, const Shape& shape, std::span<const std::uint8_t> bytes,
              const Layout& layout, Access access);

  // Null if there are no elements.
  std::byte* data() const { return initial_.empty() ? nullptr : memory_->data() + origin_; }

  // How an output differs from what it awaits, or "" if it does not.
  std::string mismatches() const;

  bool untouched() const { return memory_->fetch() == initial_; }

 private:
  Shape shape_;
  std::int64_t origin_ = 0;
  std::vector<std::int64_t> offsets_;  // of each element, from the origin
  std::vector<std::byte> initial_;
  std::unique_ptr<DeviceMemory> memory_;
};

}  // namespace tilemul::test
