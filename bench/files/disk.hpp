#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace tilemul::bench {

inline constexpr std::size_t kMaxFileBytes = std::size_t{64} << 20;

// These throw InputError, with the path and the cause.

std::string read_file(const std::string& path, std::size_t most_bytes = kMaxFileBytes);

// A file of any size, of which only the pages that are looked at are read.
class MappedFile {
 public:
  explicit MappedFile(const std::string& path);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  // Empty for what cannot be mapped, such as a pipe. That is left unread.
  std::string_view bytes() const { return {static_cast<const char*>(address_), size_}; }

 private:
  void* address_ = nullptr;
  std::size_t size_ = 0;
};

// Whenever the process or the machine stops, `path` is either as it was or complete.
void write_atomically(const std::string& path, std::string_view bytes);

}  // namespace tilemul::bench
