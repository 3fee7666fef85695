// Linux's virtual memory, as far as it keeps one copy of the weights resident.
#pragma once

#include <cstddef>
#include <span>
#include <utility>

namespace tilemul::ggml {

using Bytes = std::span<std::byte>;

// A range of addresses that is unmapped with this object.
class Mapping {
 public:
  Mapping() = default;
  Mapping(Mapping&& other) noexcept { std::swap(pages_, other.pages_); }
  Mapping& operator=(Mapping&& other) noexcept {
    std::swap(pages_, other.pages_);
    return *this;
  }
  ~Mapping();

  // Both are empty if they fail.

  // Zeros, which take no memory until they are written.
  static Mapping reserve(std::size_t bytes);
  // The pages that hold a part of a mapped file, mapped again so that they outlast the first
  // mapping.
  static Mapping duplicate(std::span<const std::byte> part);

  Bytes pages() const { return pages_; }

 private:
  Mapping(void* address, std::size_t bytes);

  Bytes pages_;
};

// The mapping that holds these bytes if it is shared and read-only, as that of a model's file is,
// and otherwise nothing. Dropping its pages loses nothing.
Bytes file_mapping_around(std::span<const std::byte> bytes);

// These act on the whole pages in a range.

// Drops them from the process's memory. Returns false if they are locked.
bool release(std::span<const std::byte> bytes);
void lock(std::span<const std::byte> bytes);
void unlock(std::span<const std::byte> bytes);

void prefer_huge_pages(Bytes bytes);

// What the process could still use before it is swapped or killed.
std::size_t available_memory();

}  // namespace tilemul::ggml
