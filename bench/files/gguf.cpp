#include "bench/files/gguf.hpp"

#include <array>
#include <limits>
#include <string>

#include "bench/errors.hpp"
#include "bench/files/normalize.hpp"

namespace tilemul::bench {
namespace {

constexpr std::string_view kMagic = "GGUF";
constexpr std::uint64_t kMostEntries = 100'000;
constexpr std::uint64_t kMostAxes = 4;
constexpr int kDeepestArray = 64;

// The types of values, by number. A string and an array have the sizes of empty ones.
constexpr std::array<std::uint64_t, 13> kValueBytes{1, 1, 2, 2, 4, 4, 4, 1, 8, 12, 8, 8, 8};
constexpr std::uint64_t kFloat32 = 6;
constexpr std::uint64_t kString = 8;
constexpr std::uint64_t kArray = 9;
constexpr std::uint64_t kFloat64 = 12;

class Parser {
 public:
  explicit Parser(std::string_view bytes) : size_(bytes.size()), rest_(bytes) {}

  GgufHeader parse() {
    take(kMagic.size());
    read_version();
    const std::uint64_t tensors = read_count("tensors");
    const std::uint64_t settings = read_count("settings");
    for (std::uint64_t index = 0; index < settings; ++index) {
      place_ = fmt::format("setting {} of {}", index + 1, settings);
      read_setting();
    }
    for (std::uint64_t index = 0; index < tensors; ++index) {
      place_ = fmt::format("tensor {} of {}", index + 1, tensors);
      read_tensor();
    }
    header_.bytes = size_ - rest_.size();
    return std::move(header_);
  }

 private:
  void require(std::uint64_t count, std::uint64_t bytes_each) const {
    if (count <= rest_.size() / bytes_each) return;
    fail("the GGUF file is cut short or corrupt: {} goes beyond its {} bytes", place_, size_);
  }

  std::string_view take(std::uint64_t count, std::uint64_t bytes_each = 1) {
    require(count, bytes_each);
    const std::string_view taken = rest_.substr(0, count * bytes_each);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  std::uint64_t integer(std::uint64_t bytes) {
    std::uint64_t value = 0;
    int shift = 0;
    for (const char byte : take(bytes)) {
      value |= std::uint64_t{static_cast<unsigned char>(byte)} << shift;
      shift += 8;
    }
    return value;
  }

  std::string_view text() { return take(integer(8)); }

  std::string_view read_name() {
    const std::string_view name = text();
    place_ += fmt::format(" ({})", shorten(name, 100));
    return name;
  }

  void read_version() {
    const std::uint64_t version = integer(4);
    if (version != 0 && version % 0x1000000 == 0) {
      fail("the GGUF file is big-endian; gguf-convert-endian makes it little-endian");
    }
    if (version != 2 && version != 3) fail("the GGUF file has version {}, and not 2 or 3", version);
  }

  std::uint64_t read_count(const char* noun) {
    const std::uint64_t count = integer(8);
    if (count > kMostEntries) {
      fail("the GGUF file claims {} {}, but the limit is {}", count, noun, kMostEntries);
    }
    return count;
  }

  std::uint64_t read_type() {
    const std::uint64_t type = integer(4);
    if (type >= kValueBytes.size()) {
      fail("the GGUF file is corrupt: {} has the unknown type {}", place_, type);
    }
    return type;
  }

  void skip_values(std::uint64_t type, std::uint64_t count, int depth) {
    if (type != kString && type != kArray) {
      take(count, kValueBytes[type]);
      return;
    }
    if (depth > kDeepestArray) fail("the GGUF file is corrupt: {} nests too deeply", place_);
    require(count, kValueBytes[type]);
    for (std::uint64_t index = 0; index < count; ++index) {
      if (type == kString) {
        text();
      } else {
        const std::uint64_t item_type = read_type();
        skip_values(item_type, integer(8), depth + 1);
      }
    }
  }

  void read_setting() {
    const std::string_view key = read_name();
    const std::uint64_t type = read_type();
    if (type == kString || type == kArray || type == kFloat32 || type == kFloat64) {
      skip_values(type, 1, 0);
    } else {
      header_.integers[key] = integer(kValueBytes[type]);
    }
  }

  void read_tensor() {
    GgufTensor& tensor = header_.tensors.emplace_back();
    tensor.name = read_name();
    const std::uint64_t axes = integer(4);
    if (axes > kMostAxes) fail("the GGUF file is corrupt: {} has {} axes", place_, axes);
    for (std::uint64_t axis = 0; axis < axes; ++axis) {
      const std::uint64_t extent = integer(8);
      if (extent > std::numeric_limits<std::int64_t>::max()) {
        fail("the GGUF file is corrupt: {} has an extent of {}", place_, extent);
      }
      tensor.extents.push_back(static_cast<std::int64_t>(extent));
    }
    tensor.type = static_cast<std::uint32_t>(integer(4));
    tensor.offset = integer(8);
  }

  std::uint64_t size_;
  std::string_view rest_;
  std::string place_ = "the header";
  GgufHeader header_;
};

}  // namespace

bool is_gguf(std::string_view bytes) {
  // The version is a small number in four bytes.
  return bytes.starts_with(kMagic) &&
         (bytes.size() < 8 || bytes.substr(4, 4).find('\0') != std::string_view::npos);
}

GgufHeader parse_gguf(std::string_view bytes) {
  return Parser(bytes).parse();
}

}  // namespace tilemul::bench
