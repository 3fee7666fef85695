// The header of a GGUF file, versions 2 and 3: its settings and the list of its tensors. The
// weights that follow are never touched.
#pragma once

#include <cstdint>
#include <map>
#include <string_view>
#include <vector>

namespace tilemul::bench {

struct GgufTensor {
  std::string_view name;
  std::vector<std::int64_t> extents;  // the contiguous axis first
  std::uint32_t type = 0;
  std::uint64_t offset = 0;  // of its data, from that of the first tensor
};

struct GgufHeader {
  std::map<std::string_view, std::uint64_t> integers;  // the settings that are, and flags
  std::vector<GgufTensor> tensors;
  std::uint64_t bytes = 0;
};

// From the first eight bytes. A text whose title starts with "GGUF" is not.
bool is_gguf(std::string_view bytes);

// The result points into `bytes`. Throws InputError.
GgufHeader parse_gguf(std::string_view bytes);

}  // namespace tilemul::bench
