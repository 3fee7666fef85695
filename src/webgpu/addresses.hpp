// WebGPU has buffers and no pointers, and a view has a pointer and no buffer. So each buffer gets a
// made-up address, which is never dereferenced. Offsets, the checks for overlap and parts of packed
// weights then work as on any device.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>

namespace tilemul::webgpu {

// Whatever the executor knows a buffer by. Null is its scratch memory.
using BufferId = void*;

struct Place {
  BufferId buffer = nullptr;
  std::int64_t offset = 0;
  std::int64_t buffer_bytes = 0;
};

// It has no lock of its own.
class Addresses {
 public:
  // They are given out once each, from [first, last).
  Addresses(std::uintptr_t first, std::uintptr_t last) : next_(first), last_(last) {}

  // A buffer that is here already keeps its address, or overlap would go unseen.
  std::byte* add(BufferId buffer, std::int64_t bytes);
  // Undoes one add(), and returns its buffer.
  BufferId remove(const std::byte* address);

  // `name` is for the message, if the address is in no buffer.
  Place locate(const std::byte* address, const char* name) const;

  template <class Visit>
  void for_each_use(const Visit& visit) const {
    for (const auto& [address, entry] : entries_) {
      for (int use = 0; use < entry.uses; ++use) visit(entry.buffer);
    }
  }

 private:
  struct Entry {
    BufferId buffer;
    std::int64_t bytes;
    int uses;
  };

  std::uintptr_t next_;
  std::uintptr_t last_;
  std::map<std::uintptr_t, Entry> entries_;
  std::map<BufferId, std::uintptr_t> by_buffer_;
};

}  // namespace tilemul::webgpu
