// Definitions in the executable come before the C library's, and operator new ends in them too.
// Each hands on to glibc's own entry point, so free() needs no replacement.
#include "shared_library/allocation_counter.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>

namespace {

std::atomic<std::size_t> total_count;
std::atomic<std::size_t> total_bytes;

std::size_t counted(std::size_t bytes) {
  ++total_count;
  total_bytes += bytes;
  return bytes;
}

}  // namespace

// NOLINTBEGIN(readability-*,performance-no-int-to-ptr): glibc chose these names and types.
extern "C" {

void* __libc_malloc(std::size_t);
void* __libc_calloc(std::size_t, std::size_t);
void* __libc_realloc(void*, std::size_t);
void* __libc_memalign(std::size_t, std::size_t);

void* malloc(std::size_t bytes) noexcept {
  return __libc_malloc(counted(bytes));
}

void* calloc(std::size_t count, std::size_t size) noexcept {
  counted(count * size);
  return __libc_calloc(count, size);
}

void* realloc(void* old, std::size_t bytes) noexcept {
  return __libc_realloc(old, counted(bytes));
}

void* aligned_alloc(std::size_t alignment, std::size_t bytes) noexcept {
  return __libc_memalign(alignment, counted(bytes));
}

int posix_memalign(void** result, std::size_t alignment, std::size_t bytes) noexcept {
  *result = __libc_memalign(alignment, counted(bytes));
  return *result == nullptr ? ENOMEM : 0;
}

void* mmap(void* address, std::size_t bytes, int protection, int flags, int file,
           off_t offset) noexcept {
  return reinterpret_cast<void*>(
      syscall(SYS_mmap, address, counted(bytes), protection, flags, file, offset));
}
}
// NOLINTEND(readability-*,performance-no-int-to-ptr)

namespace tilemul::test {

Allocations allocations_during(const std::function<void()>& action) {
  const Allocations before{total_count, total_bytes};
  action();
  return {total_count - before.count, total_bytes - before.bytes};
}

}  // namespace tilemul::test
