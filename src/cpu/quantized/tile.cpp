#include "cpu/quantized/tile.hpp"

#include <algorithm>
#include <cstring>

#include "cpu/quantized/mxfp4_layouts.hpp"
#include "cpu/quantized/side_arrays.hpp"
#include "formats/list.hpp"

namespace tilemul::cpu::quantized {

using formats::Layout;

static_assert(std::ranges::all_of(formats::kFormats, [](const formats::Format& format) {
  return kChunk % format.block == 0 && format.bytes_of(kChunk) <= Tile::kRowBytes;
}));

Tile::Tile(const formats::Descriptor& format, std::int64_t n, std::int64_t k, std::int64_t row,
           std::int64_t slice)
    : format_(format),
      n_(n),
      span_{row, std::min(kPanel, n - row), slice, std::min(kChunkSlices, k / kSlice - slice)} {}

void Tile::read(const Weights& from) {
  source_ = &from;
  if (from.layout == Layout::packed) return unpack(packed_address(from, span_.column, span_.slice));
  if (source_of(from) == Source::beside_scales)
    return read_side_layout({from}, span_, block(0), kRowBytes);
  const std::byte* first = from.data + format_.bytes_of(span_.slice * kSlice);
  for (std::int64_t r = 0; r < rows(); ++r) {
    std::memcpy(block(r), first + (span_.column + r) * from.row_stride,
                blocks() * format_.block_bytes);
  }
}

void Tile::write(const Weights& to, const F32Decoding& decoding) {
  if (format_.has_side_arrays()) copy_sides(*source_, to, span_);
  if (to.layout == Layout::packed) {
    return decoding.interleave(as_panel(), blocks(), packed_address(to, span_.column, span_.slice));
  }
  if (source_of(to) == Source::beside_scales)
    return write_side_layout({to}, span_, n_, block(0), kRowBytes);
  std::byte* first = to.data + format_.bytes_of(span_.slice * kSlice);
  for (std::int64_t r = 0; r < rows(); ++r) {
    std::memcpy(first + (span_.column + r) * to.row_stride, block(r),
                blocks() * format_.block_bytes);
  }
}

void Tile::decode(std::int64_t row, double* values) {
  for (std::int64_t i = 0; i < blocks(); ++i)
    format_.decode(block(row, i), values + i * format_.block);
  if (!format_.has_side_arrays()) return;
  apply_sides(*source_, span_.column + row, span_.slice, {values, values + slices() * kSlice});
}

Codes Tile::as_panel() {
  for (std::int64_t r = rows(); r < kPanel; ++r) rows_[r] = {};
  return in_blocks(format_, block(0), kRowBytes);
}

void Tile::unpack(const std::byte* from) {
  const formats::Format format = format_;  // the stores cannot alias this
  for (std::int64_t b = 0, end = blocks(); b < end; ++b, from += kPanel * format.block_bytes) {
    for (std::int64_t r = 0; r < kPanel; ++r) {
      std::byte* to = block(r, b);
      for (std::int64_t j = 0; j < format.words(); ++j) {
        std::memcpy(to + format.first_word() + 4 * j, from + j * kLine + 4 * r, 4);
      }
      const std::byte* loose = from + format.words() * kLine + r * format.loose.size;
      for (int i = 0; i < format.loose.bytes(); i += format.loose.size) {
        for (int j = 0; j < format.loose.size; ++j)
          to[format.loose.offset + i + j] = loose[i * kPanel + j];
      }
    }
  }
}

}  // namespace tilemul::cpu::quantized
