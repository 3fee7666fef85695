// What every format of quantised weights has in common.
//
// Weights are [N, K], and a row is whole blocks. In a block, each group of consecutive k has its
// own scale and perhaps an offset, and a weight is scale * q + offset for a small integer q.
//
// A format is a struct `Definition` in descriptors/, with:
//
//     static constexpr Format kFormat;
//     static double value(Block block, int i);                 // what weight i of a block means
//     static void encode(const float* values, std::byte* to);  // optional: makes one block
//
// With side arrays, value() is what sides.hpp goes on from. Such a format may have several
// variants, each a Definition, for the groups and zero points that its kernels must tell apart.
#pragma once

#include <cstddef>
#include <cstdint>

#include "formats/dtype.hpp"
#include "formats/sides.hpp"

namespace tilemul::formats {

// The scales that a block has before or after its 32-bit words.
struct LooseFields {
  int offset = 0;
  int count = 0;
  int size = 2;  // of each

  constexpr int bytes() const { return count * size; }
};

struct Format {
  const char* name;
  std::int32_t dtype;  // in the C ABI
  std::int32_t gguf_type = -1;
  int block;  // weights in a block
  int block_bytes;
  LooseFields loose{};
  int group;      // with side arrays, any multiple of this
  int least = 0;  // of q
  int most = 0;
  bool has_offsets = false;
  bool is_exact_in_bf16 = false;  // scale * q
  bool has_more_layouts = false;  // besides GGUF's, with the loose fields in an array of their own
  bool is_integer = true;         // or else q is a float, which cannot meet a rounded A
  Sides sides{};

  constexpr bool has_side_arrays() const { return sides.modifier != Modifier::absent; }
  constexpr int words() const { return (block_bytes - loose.bytes()) / 4; }
  constexpr int first_word() const { return loose.offset == 0 ? loose.bytes() : 0; }
  constexpr std::int64_t bytes_of(std::int64_t depth) const { return depth / block * block_bytes; }
};

// Small integers that share bytes. The lowest bits of `run` bytes hold that many of them, the bits
// above those the next so many, and so on until the bytes are full.
struct BitField {
  int offset;
  int bits;
  int run;

  constexpr int byte_of(int i) const { return offset + run * (i / (run * 8 / bits)) + i % run; }
  constexpr int shift_of(int i) const { return bits * (i / run % (8 / bits)); }
  constexpr int mask() const { return (1 << bits) - 1; }
};

// One block, as a GGUF file stores it.
struct Block {
  int byte(int offset) const { return static_cast<int>(data[offset]); }
  int signed_byte(int offset) const { return (byte(offset) ^ 128) - 128; }
  double half(int offset) const { return load(Type::f16, data + offset); }
  int field(BitField of, int i) const { return byte(of.byte_of(i)) >> of.shift_of(i) & of.mask(); }

  const std::byte* data;
};

// An entry of the list of formats.
struct Descriptor : Format {
  // The first variant stands for its format.
  constexpr bool is_first_variant() const { return variant == 0; }

  int index;
  int variant;
  void (*decode)(const std::byte* block, double* values);  // exactly
  void (*encode)(const float* values, std::byte* block);   // null if the format has none
};

// The values are those of the C ABI. What `packed` means is up to the backend that packed it.
enum class Layout : std::int32_t { standard, packed, aiter, gguf, nvidia };
inline constexpr int kLayoutCount = 5;

constexpr const char* name_of(Layout layout) {
  constexpr const char* kNames[kLayoutCount] = {"standard", "packed", "aiter", "gguf", "nvidia"};
  return kNames[static_cast<std::size_t>(layout)];
}

constexpr bool has_scales_apart(Layout layout) {
  return layout != Layout::gguf && layout != Layout::packed;
}

// What a block takes of the data.
constexpr std::int64_t block_bytes(const Format& format, Layout layout) {
  return format.block_bytes - (has_scales_apart(layout) ? format.loose.bytes() : 0);
}

// One matrix of weights. Rows count from its first, and strides are in bytes.
struct QuantizedMatrix {
  // The matrix that is this much further into a batch.
  QuantizedMatrix shifted(std::int64_t of_data, std::int64_t of_scales,
                          std::int64_t of_modifiers) const {
    QuantizedMatrix other = *this;
    other.data += of_data;
    other.scales.data += of_scales;
    other.modifiers.data += of_modifiers;
    return other;
  }

  const Descriptor* format;
  Layout layout;
  std::byte* data;
  std::int64_t row_stride;
  SideArray scales;         // if they lie apart
  std::int64_t scale_rows;  // padding included
  // The rest is for formats with side arrays.
  SideArray modifiers;
  Grouping grouping;
  std::int64_t shared_rows = 1;  // that have the same scales
};

}  // namespace tilemul::formats
