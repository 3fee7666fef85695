#include "bench/workloads/block_storage.hpp"

#include "bench/errors.hpp"
#include "bench/files/normalize.hpp"

namespace tilemul::bench {
namespace {

constexpr std::int64_t kCodeBytes = kBlockSize / 2;
constexpr std::int64_t kScalesAlignment = 64;

std::int64_t round_up(std::int64_t value, std::int64_t unit) {
  return (value + unit - 1) / unit * unit;
}

}  // namespace

const char* name_of(Layout layout) {
  switch (layout) {
    case Layout::standard: return "standard";
    case Layout::aiter: return "aiter";
    case Layout::gguf: return "gguf";
    case Layout::nvidia: return "nvidia";
  }
  return "";
}

Layout parse_layout(std::string_view name) {
  for (const Layout layout : {Layout::standard, Layout::aiter, Layout::gguf, Layout::nvidia}) {
    if (fold(name) == name_of(layout)) return layout;
  }
  fail("the layout \"{}\" is not standard, aiter, gguf or nvidia", name);
}

BlockStorage::BlockStorage(const WeightFormat& format, Layout layout, std::int64_t n,
                           std::int64_t k)
    : format_(&format), layout_(layout), rows_(n), blocks_(k / format.block) {
  if (k % format.block != 0) {
    fail("{} needs K to be a multiple of {}, but it is {}", title_of(format), format.block, k);
  }
  if (layout != Layout::gguf && !is_mxfp4(&format)) {
    fail("{} has only the gguf layout, and not {}", title_of(format), name_of(layout));
  }
  if (layout == Layout::aiter && (n % 16 != 0 || k % 64 != 0)) {
    fail("the aiter layout needs N to be a multiple of 16 and K of 64, but they are {} and {}", n,
         k);
  }
}

std::int64_t BlockStorage::scales_per_row() const {
  if (layout_ == Layout::aiter) return round_up(blocks_, 8);
  return layout_ == Layout::nvidia ? round_up(blocks_, 4) : blocks_;
}

std::int64_t BlockStorage::scales_offset() const {
  return layout_ == Layout::gguf ? 0 : round_up(rows_ * blocks_ * kCodeBytes, kScalesAlignment);
}

std::int64_t BlockStorage::bytes() const {
  if (layout_ == Layout::gguf) return block_at(rows_, 0);
  std::int64_t scale_rows = rows_;
  if (layout_ == Layout::aiter) scale_rows = round_up(rows_, 256);
  if (layout_ == Layout::nvidia) scale_rows = round_up(rows_, 128);
  return scales_offset() + scale_rows * scales_per_row();
}

std::int64_t BlockStorage::block_at(std::int64_t row, std::int64_t block) const {
  return (row * blocks_ + block) * format_->block_bytes;
}

std::int64_t BlockStorage::codes_at(std::int64_t row, std::int64_t block) const {
  if (layout_ == Layout::gguf) return scale_at(row, block) + 1;
  if (layout_ == Layout::aiter) return ((row / 16 * blocks_ + block) * 16 + row % 16) * kCodeBytes;
  return (row * blocks_ + block) * kCodeBytes;
}

std::int64_t BlockStorage::scale_at(std::int64_t row, std::int64_t block) const {
  if (layout_ == Layout::gguf) return block_at(row, block);
  std::int64_t index = row * blocks_ + block;
  if (layout_ == Layout::aiter) {  // tiles of 32 rows and 8 blocks
    const std::int64_t tile = row / 32 * (scales_per_row() / 8) + block / 8;
    index = tile * 256 + block % 4 * 64 + row % 16 * 4 + block / 4 % 2 * 2 + row / 16 % 2;
  } else if (layout_ == Layout::nvidia) {  // tiles of 128 rows and 4 blocks
    const std::int64_t tile = row / 128 * (scales_per_row() / 4) + block / 4;
    index = tile * 512 + row % 32 * 16 + row / 32 % 4 * 4 + block % 4;
  }
  return scales_offset() + index;
}

}  // namespace tilemul::bench
