#pragma once

#include <sys/mman.h>

#include <cerrno>
#include <cstddef>
#include <system_error>

namespace tilemul::test {

// Anonymous pages, which take no memory until they are touched.
class Mapping {
 public:
  Mapping(std::size_t bytes, int protection)
      : bytes_(bytes),
        data_(
            mmap(nullptr, bytes, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)) {
    if (data_ == MAP_FAILED) throw std::system_error(errno, std::generic_category(), "mmap");
  }
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;
  ~Mapping() { munmap(data_, bytes_); }

  template <class T = std::byte>
  T* data() const {
    return static_cast<T*>(data_);
  }

  void protect(std::size_t offset, std::size_t bytes, int protection) const {
    // QEMU refuses an empty range.
    if (bytes > 0 && mprotect(data() + offset, bytes, protection) != 0) {
      throw std::system_error(errno, std::generic_category(), "mprotect");
    }
  }

  // Only advice: one call costs less than a fault for each page.
  void populate([[maybe_unused]] std::size_t offset, [[maybe_unused]] std::size_t bytes) const {
#ifdef MADV_POPULATE_WRITE
    if (bytes > 64 << 10) madvise(data() + offset, bytes, MADV_POPULATE_WRITE);
#endif
  }

 private:
  std::size_t bytes_;
  void* data_;
};

}  // namespace tilemul::test
