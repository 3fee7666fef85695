#include "cpu/scratch.hpp"

#include "core/integers.hpp"

namespace tilemul::cpu {

ScratchShelf::~ScratchShelf() {
  for (const auto& slot : slots_) delete slot.load();
}

ScratchShelf::Lease ScratchShelf::take(std::int64_t bytes, int threads) {
  for (int most = most_threads_; most < threads;)
    most_threads_.compare_exchange_weak(most, threads);
  core::Buffer* buffer = nullptr;
  for (auto& slot : slots_) {
    if (slot.load(std::memory_order_relaxed) != nullptr) buffer = slot.exchange(nullptr);
    if (buffer != nullptr) break;
  }
  if (buffer == nullptr || buffer->size() < bytes) {
    if (buffer != nullptr) discard(buffer);
    // A block that fills half of L2 stays there only if its pages are contiguous.
    constexpr std::int64_t kSmall = 128 << 10;
    buffer = new core::Buffer(core::round_up(bytes, bytes <= kSmall ? kSmall : core::kHugePage));
    ++buffers_;
    bytes_held_ += buffer->size();
  }
  return {buffer, PutBack{this}};
}

void ScratchShelf::put_back(core::Buffer* buffer) {
  const bool is_own_share = buffer->size() <= kScratchPerThread;
  const bool fits_shares = buffer->size() <= most_threads_ * kScratchPerThread &&
                           bytes_held_ <= (most_threads_ - 1 + buffers_) * kScratchPerThread;
  if (!is_own_share && !fits_shares) return discard(buffer);
  for (auto& slot : slots_) {
    core::Buffer* expected = nullptr;
    if (slot.load(std::memory_order_relaxed) == nullptr &&
        slot.compare_exchange_strong(expected, buffer)) {
      return;
    }
  }
  discard(buffer);
}

void ScratchShelf::discard(core::Buffer* buffer) {
  bytes_held_ -= buffer->size();
  --buffers_;
  delete buffer;
}

}  // namespace tilemul::cpu
