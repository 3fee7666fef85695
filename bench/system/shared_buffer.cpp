#include "bench/system/shared_buffer.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>

#include <algorithm>

namespace tilemul::bench {
namespace {

// An empty file cannot be mapped.
std::size_t mapped_size(std::size_t bytes) {
  return std::max<std::size_t>(bytes, 1);
}

}  // namespace

SharedBuffer::SharedBuffer(std::int64_t bytes)
    : file_(memfd_create("tilemul-operand", MFD_CLOEXEC | MFD_ALLOW_SEALING), "memfd_create") {
  const auto size = static_cast<off_t>(mapped_size(static_cast<std::size_t>(bytes)));
  if (ftruncate(file_.get(), size) != 0) throw_errno("cannot size an operand");
  fcntl(file_.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW);
  map(bytes, PROT_READ | PROT_WRITE, 0);
}

SharedBuffer::SharedBuffer(const std::string& path, std::int64_t bytes, bool writable)
    : file_(open(path.c_str(), (writable ? O_RDWR : O_RDONLY) | O_CLOEXEC), path.c_str()) {
  map(bytes, writable ? PROT_READ | PROT_WRITE : PROT_READ, MAP_POPULATE);
}

SharedBuffer::~SharedBuffer() {
  munmap(bytes_.data(), mapped_size(bytes_.size()));
}

void SharedBuffer::map(std::int64_t bytes, int protection, int flags) {
  const auto size = static_cast<std::size_t>(bytes);
  void* data = mmap(nullptr, mapped_size(size), protection, MAP_SHARED | flags, file_.get(), 0);
  if (data == MAP_FAILED) throw_errno("cannot map an operand");
  madvise(data, mapped_size(size), MADV_HUGEPAGE);  // honoured only where the system allows it
  bytes_ = {static_cast<std::byte*>(data), size};
}

std::string SharedBuffer::path() const {
  return fmt::format("/proc/{}/fd/{}", getpid(), file_.get());
}

void SharedBuffer::seal() {
  // Kernels before 5.1 lack this seal, and the race is only less guarded without it.
  fcntl(file_.get(), F_ADD_SEALS, F_SEAL_FUTURE_WRITE);
}

}  // namespace tilemul::bench
