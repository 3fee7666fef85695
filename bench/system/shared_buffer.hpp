// Memory that other processes can map by a path, so that every contender works on the same pages.
// It has no name in any file system, and so is freed however the processes end.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

#include "bench/system/descriptor.hpp"

namespace tilemul::bench {

class SharedBuffer {
 public:
  // New memory, full of zeros.
  explicit SharedBuffer(std::int64_t bytes);
  // Another process's buffer, with all its pages mapped before the first use.
  SharedBuffer(const std::string& path, std::int64_t bytes, bool writable);
  SharedBuffer(const SharedBuffer&) = delete;
  SharedBuffer& operator=(const SharedBuffer&) = delete;
  ~SharedBuffer();

  std::span<std::byte> bytes() const { return bytes_; }
  std::string path() const;

  // From now on it cannot be mapped for writing, so one contender cannot spoil another's input.
  void seal();

 private:
  void map(std::int64_t bytes, int protection, int flags);

  Descriptor file_;
  std::span<std::byte> bytes_;
};

}  // namespace tilemul::bench
