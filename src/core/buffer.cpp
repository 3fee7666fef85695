#include "core/buffer.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>

#include "core/failure.hpp"
#include "core/integers.hpp"

namespace tilemul::core {

Buffer::Buffer(std::int64_t bytes) : size_(bytes) {
  const bool huge = bytes >= kHugePage;
  void* memory = nullptr;
  if (posix_memalign(&memory, huge ? kHugePage : kCacheLine,
                     static_cast<std::size_t>(std::max(bytes, kCacheLine))) != 0) {
    fail(TILEMUL_OUT_OF_MEMORY, "could not allocate ", bytes, " bytes");
  }
  data_ = static_cast<std::byte*>(memory);
#ifdef MADV_HUGEPAGE
  // Only advice: without huge pages there are more TLB misses, and nothing else changes.
  if (huge) madvise(memory, static_cast<std::size_t>(round_down(bytes, kHugePage)), MADV_HUGEPAGE);
#endif
}

Buffer::~Buffer() {
  std::free(data_);
}

}  // namespace tilemul::core
