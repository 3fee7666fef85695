// A panel's chunk of weights, free of any layout: it holds blocks as GGUF stores them. Every
// conversion, packing included, is a read and a write of such tiles. Side arrays stay where they
// are.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "cpu/quantized/reader.hpp"

namespace tilemul::cpu::quantized {

class Tile {
 public:
  // Room for a chunk of the widest format.
  static constexpr std::int64_t kRowBytes = kChunk + kChunk / 8;

  // The tile that starts at this row and slice of an [n, k] matrix. Nothing is read yet.
  Tile(const formats::Descriptor& format, std::int64_t n, std::int64_t k, std::int64_t row,
       std::int64_t slice);

  void read(const Weights& from);  // which must outlive the tile
  void write(const Weights& to, const F32Decoding& decoding);
  // A row's weights, exactly, by the format's scalar definition.
  void decode(std::int64_t row, double* values);
  // Zeros fill it up.
  Codes as_panel();

  std::int64_t rows() const { return span_.columns; }
  std::int64_t slices() const { return span_.slices; }
  std::int64_t blocks() const { return span_.slices * kSlice / format_.block; }
  std::byte* block(std::int64_t row, std::int64_t index = 0) {
    return &rows_[row][index * format_.block_bytes];
  }

 private:
  void unpack(const std::byte* from);

  const formats::Descriptor& format_;
  std::int64_t n_;
  Span span_;
  const Weights* source_ = nullptr;
  std::array<std::array<std::byte, kRowBytes>, kPanel> rows_;
};

}  // namespace tilemul::cpu::quantized
