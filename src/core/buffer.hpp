// Memory that the library owns.
#pragma once

#include <cstddef>
#include <cstdint>

namespace tilemul::core {

inline constexpr std::int64_t kCacheLine = 64;
inline constexpr std::int64_t kHugePage = 2 << 20;

// The first cache-line boundary at or after `memory`.
inline std::byte* align_to_line(void* memory) {
  const auto address = reinterpret_cast<std::uintptr_t>(memory);
  return static_cast<std::byte*>(memory) + (-address & (kCacheLine - 1));
}

// Uninitialised host memory on a cache line, and on huge pages where that pays.
class Buffer {
 public:
  explicit Buffer(std::int64_t bytes);
  ~Buffer();
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;

  std::byte* data() const { return data_; }
  std::int64_t size() const { return size_; }

 private:
  std::byte* data_ = nullptr;
  std::int64_t size_;
};

}  // namespace tilemul::core
