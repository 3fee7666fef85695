#include "bench/files/disk.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <array>
#include <cstdio>

#include "bench/errors.hpp"
#include "bench/system/descriptor.hpp"

namespace tilemul::bench {
namespace {

void write_all(const Descriptor& file, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = write(file.get(), bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) throw_errno("write");
    if (count > 0) bytes.remove_prefix(static_cast<std::size_t>(count));
  }
}

}  // namespace

std::string read_file(const std::string& path, std::size_t most_bytes) try {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC), "open");
  std::string bytes;
  std::array<char, 65536> block{};
  while (const ssize_t count = read(file.get(), block.data(), block.size())) {
    if (count < 0 && errno != EINTR) throw_errno("read");
    if (count > 0) bytes.append(block.data(), static_cast<std::size_t>(count));
    if (bytes.size() > most_bytes) fail("{}: larger than {} MiB", path, most_bytes >> 20);
  }
  return bytes;
} catch (const std::system_error& error) {
  fail("{}: {}", path, error.code().message());
}

MappedFile::MappedFile(const std::string& path) try {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) throw_errno("stat");
  if (!S_ISREG(status.st_mode)) return;
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC), "open");
  const auto size = static_cast<std::size_t>(status.st_size);
  void* address = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.get(), 0);
  if (address == MAP_FAILED) return;
  address_ = address;
  size_ = size;
} catch (const std::system_error& error) {
  fail("{}: {}", path, error.code().message());
}

MappedFile::~MappedFile() {
  if (address_ != nullptr) munmap(address_, size_);
}

void write_atomically(const std::string& path, std::string_view bytes) {
  const std::string draft = path + ".part";
  try {
    // Renaming would replace a link, a pipe or /dev/stdout itself.
    if (struct stat old{}; lstat(path.c_str(), &old) == 0 && !S_ISREG(old.st_mode)) {
      return write_all({open(path.c_str(), O_WRONLY | O_TRUNC | O_CLOEXEC), "open"}, bytes);
    }
    const Descriptor file(
        open(draft.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0666), "open");
    write_all(file, bytes);
    if (fsync(file.get()) != 0) throw_errno("fsync");
    if (std::rename(draft.c_str(), path.c_str()) != 0) throw_errno("rename");
  } catch (const std::system_error& error) {
    unlink(draft.c_str());
    fail("{}: {}", path, error.code().message());
  }
}

}  // namespace tilemul::bench
