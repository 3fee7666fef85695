#include "pages.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <limits>
#include <optional>
#include <string>

namespace tilemul::ggml {
namespace {

constexpr auto kToEndOfLine = std::numeric_limits<std::streamsize>::max();

std::size_t page_size() {
  return static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
}

std::size_t offset_in_page(const std::byte* address) {
  return reinterpret_cast<std::uintptr_t>(address) % page_size();
}

Bytes whole_pages_in(std::span<const std::byte> bytes) {
  const std::size_t lead = (page_size() - offset_in_page(bytes.data())) % page_size();
  if (bytes.size() <= lead) return {};
  return {const_cast<std::byte*>(bytes.data() + lead),
          (bytes.size() - lead) / page_size() * page_size()};
}

// From a file whose lines each begin with a name and a number.
std::optional<std::size_t> number_in(const std::filesystem::path& path, std::string_view name) {
  std::ifstream file(path);
  std::size_t number = 0;
  for (std::string field; file >> field >> number; file.ignore(kToEndOfLine, '\n')) {
    if (field == name) return number;
  }
  return std::nullopt;
}

// The least room under a limit of the process's control group or one above it, in either version of
// cgroups. Cached files count as room, since they can be evicted.
std::size_t room_in_cgroups() {
  std::size_t least = SIZE_MAX;
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const bool is_v2 = line.starts_with("0::");
    if (!is_v2 && line.find(":memory:") == std::string::npos) continue;
    std::filesystem::path folder = is_v2 ? "/sys/fs/cgroup" : "/sys/fs/cgroup/memory";
    const auto group = "." / std::filesystem::path(line.substr(line.find('/'))).relative_path();
    for (const std::filesystem::path& step : group) {
      folder /= step;
      std::size_t limit = 0;
      if (!(std::ifstream(folder / (is_v2 ? "memory.max" : "memory.limit_in_bytes")) >> limit))
        continue;
      const std::size_t used =
          number_in(folder / "memory.stat", is_v2 ? "anon" : "total_rss").value_or(0);
      least = std::min(least, limit - std::min(used, limit));
    }
  }
  return least;
}

}  // namespace

Mapping::Mapping(void* address, std::size_t bytes) {
  if (address != MAP_FAILED) pages_ = {static_cast<std::byte*>(address), bytes};
}

Mapping::~Mapping() {
  if (!pages_.empty()) munmap(pages_.data(), pages_.size());
}

Mapping Mapping::reserve(std::size_t bytes) {
  constexpr int kFlags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
  return {mmap(nullptr, bytes, PROT_READ | PROT_WRITE, kFlags, -1, 0), bytes};
}

Mapping Mapping::duplicate(std::span<const std::byte> part) {
  const std::size_t lead = offset_in_page(part.data());
  const std::size_t bytes = lead + part.size();
  // An old size of 0 asks for a second mapping of the same pages.
  return {mremap(const_cast<std::byte*>(part.data() - lead), 0, bytes, MREMAP_MAYMOVE), bytes};
}

Bytes file_mapping_around(std::span<const std::byte> bytes) {
  const auto first = reinterpret_cast<std::uintptr_t>(bytes.data());
  std::ifstream maps("/proc/self/maps");
  std::uintptr_t begin = 0;
  std::uintptr_t end = 0;
  char dash = 0;
  for (std::string access; maps >> std::hex >> begin >> dash >> end >> access && begin <= first;
       maps.ignore(kToEndOfLine, '\n')) {
    if (first + bytes.size() <= end && access == "r--s")
      return {const_cast<std::byte*>(bytes.data()) - (first - begin), end - begin};
  }
  return {};
}

bool release(std::span<const std::byte> bytes) {
  const Bytes pages = whole_pages_in(bytes);
  return madvise(pages.data(), pages.size(), MADV_DONTNEED) == 0;
}

void lock(std::span<const std::byte> bytes) {
  const Bytes pages = whole_pages_in(bytes);
  mlock(pages.data(), pages.size());
}

void unlock(std::span<const std::byte> bytes) {
  const Bytes pages = whole_pages_in(bytes);
  munlock(pages.data(), pages.size());
}

void prefer_huge_pages(Bytes bytes) {
  madvise(bytes.data(), bytes.size(), MADV_HUGEPAGE);
}

std::size_t available_memory() {
  const std::size_t kibibytes =
      number_in("/proc/meminfo", "MemAvailable:").value_or(SIZE_MAX >> 10);
  return std::min(kibibytes << 10, room_in_cgroups());
}

}  // namespace tilemul::ggml
