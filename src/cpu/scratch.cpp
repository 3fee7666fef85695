#include "cpu/scratch.hpp"

#include "core/integers.hpp"

namespace tilemul::cpu {

ScratchShelf::~ScratchShelf() {
  for (const auto& slot : slots_) delete slot.load();
}

ScratchShelf::Lease ScratchShelf::take(std::int64_t bytes) {
  std::unique_ptr<core::Buffer> buffer;
  for (auto& slot : slots_) {
    if (slot.load(std::memory_order_relaxed) != nullptr) buffer.reset(slot.exchange(nullptr));
    if (buffer) break;
  }
  if (!buffer || buffer->size() < bytes) {
    buffer.reset();
    // A block that fills half of L2 stays there only if its pages are contiguous.
    constexpr std::int64_t kSmall = 128 << 10;
    buffer = std::make_unique<core::Buffer>(
        core::round_up(bytes, bytes <= kSmall ? kSmall : core::kHugePage));
  }
  return {buffer.release(), PutBack{this}};
}

void ScratchShelf::put_back(core::Buffer* buffer) {
  for (auto& slot : slots_) {
    core::Buffer* expected = nullptr;
    if (slot.load(std::memory_order_relaxed) == nullptr &&
        slot.compare_exchange_strong(expected, buffer)) {
      return;
    }
  }
  delete buffer;
}

}  // namespace tilemul::cpu
