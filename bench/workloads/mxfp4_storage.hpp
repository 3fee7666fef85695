// Where the bytes of an MXFP4 matrix lie in one buffer: its codes, and then its scales. The library
// has its own code for this, which the reference must not share.
#pragma once

#include <cstdint>
#include <string_view>

namespace tilemul::bench {

inline constexpr std::int64_t kBlockSize = 32;  // elements along K that share a scale

enum class Layout { standard, aiter, gguf, nvidia };

const char* name_of(Layout layout);
Layout parse_layout(std::string_view name);  // throws InputError

class Mxfp4Storage {
 public:
  // Throws InputError if the layout cannot hold an [n, k] matrix.
  Mxfp4Storage(Layout layout, std::int64_t n, std::int64_t k);

  Layout layout() const { return layout_; }
  std::int64_t blocks_per_row() const { return blocks_; }
  std::int64_t bytes() const;
  std::int64_t scales_offset() const;  // 0 for GGUF, whose scales are among the codes

  // The offsets of a block's 16 bytes of codes, and of its scale.
  std::int64_t codes_at(std::int64_t row, std::int64_t block) const;
  std::int64_t scale_at(std::int64_t row, std::int64_t block) const;

 private:
  std::int64_t scales_per_row() const;  // with padding

  Layout layout_;
  std::int64_t rows_;
  std::int64_t blocks_;
};

}  // namespace tilemul::bench
