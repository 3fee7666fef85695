// Where the blocks of a quantised matrix lie in one buffer. The layouts that only MXFP4 has put all
// codes first, and then the scales. The library has its own code for this, which the reference must
// not share.
#pragma once

#include <cstdint>
#include <string_view>

#include "bench/workloads/weight_formats.hpp"

namespace tilemul::bench {

inline constexpr std::int64_t kBlockSize = 32;  // along K, in MXFP4 and in a quantised A

enum class Layout { standard, aiter, gguf, nvidia };

const char* name_of(Layout layout);
Layout parse_layout(std::string_view name);  // throws InputError

class BlockStorage {
 public:
  // Throws InputError if the layout cannot hold an [n, k] matrix.
  BlockStorage(const WeightFormat& format, Layout layout, std::int64_t n, std::int64_t k);

  const WeightFormat& format() const { return *format_; }
  Layout layout() const { return layout_; }
  std::int64_t blocks_per_row() const { return blocks_; }
  std::int64_t bytes() const;
  std::int64_t scales_offset() const;  // 0 for GGUF, whose scales are among the codes

  // The offset of a block in the GGUF layout.
  std::int64_t block_at(std::int64_t row, std::int64_t block) const;

  // For MXFP4, the offsets of a block's 16 bytes of codes, and of its scale.
  std::int64_t codes_at(std::int64_t row, std::int64_t block) const;
  std::int64_t scale_at(std::int64_t row, std::int64_t block) const;

 private:
  std::int64_t scales_per_row() const;  // with padding

  const WeightFormat* format_;
  Layout layout_;
  std::int64_t rows_;
  std::int64_t blocks_;
};

}  // namespace tilemul::bench
