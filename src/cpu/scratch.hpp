// Scratch memory that a context keeps between calls, so that a repeated call allocates nothing.
//
// A call takes a buffer for itself, which keeps concurrent and nested calls apart. There are no
// locks for a fork to catch held.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>

#include "core/buffer.hpp"

namespace tilemul::cpu {

class ScratchShelf {
 public:
  struct PutBack {
    void operator()(core::Buffer* buffer) const { shelf->put_back(buffer); }
    ScratchShelf* shelf;
  };
  using Lease = std::unique_ptr<core::Buffer, PutBack>;

  ScratchShelf() = default;
  ~ScratchShelf();
  ScratchShelf(const ScratchShelf&) = delete;
  ScratchShelf& operator=(const ScratchShelf&) = delete;

  Lease take(std::int64_t bytes);

 private:
  void put_back(core::Buffer* buffer);

  std::array<std::atomic<core::Buffer*>, 256> slots_{};
};

}  // namespace tilemul::cpu
