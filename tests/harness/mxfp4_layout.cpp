#include "harness/mxfp4_layout.hpp"

namespace tilemul::test {
namespace {

using Kind = mxfp4::Layout;

constexpr std::int64_t kCodeBytes = kBlock / 2;
constexpr std::int64_t kGgufBytes = kCodeBytes + 1;

std::int64_t round_up(std::int64_t value, std::int64_t multiple) {
  return (value + multiple - 1) / multiple * multiple;
}

std::int64_t row_count(const Shape& shape) {
  return shape.size() == 1 ? 1 : shape.end()[-2];
}

// Offsets within one matrix. `width` is the last extent of the array that they index.

std::int64_t codes_offset(Kind kind, std::int64_t row, std::int64_t block, std::int64_t width) {
  if (kind == Kind::gguf) return row * width + block * kGgufBytes + 1;
  if (kind != Kind::aiter) return row * width + block * kCodeBytes;
  // Sixteen rows take turns, a block at a time.
  return (row - row % 16) * width + (block * 16 + row % 16) * kCodeBytes;
}

std::int64_t scale_offset(Kind kind, std::int64_t row, std::int64_t block, std::int64_t width) {
  if (kind == Kind::aiter) {
    // Tiles of 32 rows and 8 blocks, each stored as [block % 4][row % 16][block / 4][row / 16].
    const std::int64_t tile = row / 32 * (width / 8) + block / 8;
    return (((tile * 4 + block % 4) * 16 + row % 16) * 2 + block % 8 / 4) * 2 + row % 32 / 16;
  }
  if (kind == Kind::nvidia) {
    // Tiles of 128 rows and 4 blocks, each stored as [row % 32][row / 32][block].
    const std::int64_t tile = row / 128 * (width / 4) + block / 4;
    return ((tile * 32 + row % 32) * 4 + row % 128 / 32) * 4 + block % 4;
  }
  return row * width + block;
}

void store_codes(Kind kind, const std::uint8_t* codes, std::uint8_t* bytes) {
  if (kind == Kind::gguf) {
    for (int i = 0; i < kCodeBytes; ++i) bytes[i] = codes[i] + 16 * codes[i + kCodeBytes];
  } else {
    for (int i = 0; i < kCodeBytes; ++i) bytes[i] = codes[2 * i] + 16 * codes[2 * i + 1];
  }
}

}  // namespace

const char* name_of(Kind layout) {
  switch (layout) {
    case Kind::standard: return "standard";
    case Kind::gguf: return "gguf";
    case Kind::aiter: return "aiter";
    case Kind::nvidia: return "nvidia";
  }
  return "unknown";
}

std::vector<Kind> layouts_for(const Shape& shape, bool trans_batch_b) {
  std::vector kinds{Kind::standard, Kind::gguf};
  if (trans_batch_b) return kinds;
  if (row_count(shape) % 16 == 0 && shape.back() % 64 == 0) kinds.push_back(Kind::aiter);
  if (shape.size() > 1) kinds.push_back(Kind::nvidia);
  return kinds;
}

std::string describe(const Shape& shape, const Mxfp4Layout& layout) {
  std::string text = std::string(name_of(layout.kind)) + " mxfp4" + to_string(shape);
  if (!layout.data.strides.empty()) text += " strides " + to_string(layout.data.strides);
  if (layout.kind == Kind::gguf) return text;
  text += " scales " + to_string(scales_shape(shape, layout));
  if (!layout.scales.strides.empty()) text += " strides " + to_string(layout.scales.strides);
  return text;
}

Shape data_shape(const Shape& shape, const Mxfp4Layout& layout) {
  Shape bytes = shape;
  bytes.back() = shape.back() / kBlock * (layout.kind == Kind::gguf ? kGgufBytes : kCodeBytes);
  return bytes;
}

Shape scales_shape(const Shape& shape, const Mxfp4Layout& layout) {
  Shape bytes = shape;
  bytes.back() /= kBlock;
  const auto pad = [&](std::int64_t rows, std::int64_t blocks) {
    bytes.end()[-2] = round_up(bytes.end()[-2], rows);
    bytes.back() = round_up(bytes.back(), blocks);
  };
  if (layout.kind == Kind::aiter) pad(layout.aiter_rows, 8);
  if (layout.kind == Kind::nvidia) pad(128, 4);
  if (layout.kind == Kind::gguf) {
    bytes.back() = 0;
    if (shape.size() > 1) bytes.end()[-2] = 0;
  }
  return bytes;
}

Mxfp4Bytes encode(const Mxfp4Array& weights, const Mxfp4Layout& layout) {
  const Shape data = data_shape(weights.shape, layout);
  const Shape scales = scales_shape(weights.shape, layout);
  Mxfp4Bytes bytes{std::vector<std::uint8_t>(element_count(data)),
                   std::vector(element_count(scales), layout.padding)};
  const std::int64_t rows = row_count(weights.shape);
  const std::int64_t blocks = weights.shape.back() / kBlock;
  for (std::int64_t next = 0, matrix = 0; next < std::ssize(weights.scales); ++matrix) {
    for (std::int64_t row = 0; row < rows; ++row) {
      for (std::int64_t block = 0; block < blocks; ++block, ++next) {
        std::uint8_t* codes = &bytes.data[matrix * rows * data.back() +
                                          codes_offset(layout.kind, row, block, data.back())];
        store_codes(layout.kind, &weights.codes[next * kBlock], codes);
        if (layout.kind == Kind::gguf) {
          codes[-1] = weights.scales[next];
        } else {
          bytes.scales[matrix * row_count(scales) * scales.back() +
                       scale_offset(layout.kind, row, block, scales.back())] = weights.scales[next];
        }
      }
    }
  }
  return bytes;
}

}  // namespace tilemul::test
