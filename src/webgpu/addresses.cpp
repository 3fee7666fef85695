#include "webgpu/addresses.hpp"

#include "core/failure.hpp"
#include "core/integers.hpp"

namespace tilemul::webgpu {

std::byte* Addresses::add(BufferId buffer, std::int64_t bytes) {
  auto known = by_buffer_.find(buffer);
  if (known == by_buffer_.end()) {
    // With a gap, so that the address after a buffer's end is not the start of the next.
    const auto taken = static_cast<std::uint64_t>(core::round_up(bytes + 1, 4096));
    if (taken > last_ - next_) {
      core::fail(TILEMUL_OUT_OF_MEMORY, "the buffers have more than the ",
                 static_cast<std::int64_t>(sizeof next_ * 8), "-bit addresses that there are");
    }
    entries_[next_] = {buffer, bytes, 0};
    known = by_buffer_.emplace(buffer, next_).first;
    next_ += static_cast<std::uintptr_t>(taken);
  }
  ++entries_.at(known->second).uses;
  return reinterpret_cast<std::byte*>(known->second);  // NOLINT(performance-no-int-to-ptr)
}

BufferId Addresses::remove(const std::byte* address) {
  const auto found = entries_.find(reinterpret_cast<std::uintptr_t>(address));
  if (found == entries_.end()) core::refuse("address is not that of a buffer of this device");
  BufferId buffer = found->second.buffer;
  if (--found->second.uses == 0) {
    by_buffer_.erase(buffer);
    entries_.erase(found);
  }
  return buffer;
}

Place Addresses::locate(const std::byte* address, const char* name) const {
  const auto wanted = reinterpret_cast<std::uintptr_t>(address);
  if (auto above = entries_.upper_bound(wanted); above != entries_.begin()) {
    const auto& [start, entry] = *--above;
    if (wanted - start <= static_cast<std::uint64_t>(entry.bytes)) {
      return {entry.buffer, static_cast<std::int64_t>(wanted - start), entry.bytes};
    }
  }
  core::refuse(name, " does not start in a buffer that this WebGPU device has been given");
}

}  // namespace tilemul::webgpu
