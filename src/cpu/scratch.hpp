// Scratch memory that a context keeps between calls, so that a repeated call allocates nothing.
//
// A call takes a buffer for itself, which keeps concurrent and nested calls apart. There are no
// locks for a fork to catch held.
//
// It keeps at most kScratchPerThread for each thread that has worked on it at once, the callers
// included. A buffer that would exceed that is freed when its call ends.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>

#include "core/buffer.hpp"

namespace tilemul::cpu {

inline constexpr std::int64_t kScratchPerThread = 16 << 20;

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

  // For a call that may use this many threads.
  Lease take(std::int64_t bytes, int threads);

  // In buffers that are on the shelf or in use.
  std::int64_t bytes_held() const { return bytes_held_; }

 private:
  void put_back(core::Buffer* buffer);
  void discard(core::Buffer* buffer);

  std::array<std::atomic<core::Buffer*>, 256> slots_{};
  std::atomic<std::int64_t> bytes_held_ = 0;
  std::atomic<int> buffers_ = 0;       // one for each caller
  std::atomic<int> most_threads_ = 1;  // of one call
};

}  // namespace tilemul::cpu
