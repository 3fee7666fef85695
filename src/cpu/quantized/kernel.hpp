// The contract between the frame and an instruction set, for quantised weights.
//
// Kernels take the weights a panel of 16 columns at a time, with one column in each 32-bit lane. So
// a packed block is its words, each a line of 64 bytes, and then its loose fields. Weights that lie
// in place are transposed to that in registers.
//
// K is cut into slices of 32, which is what shares a scale in a rounded A. A slice is eight steps
// of four, and eight slices are a chunk.
//
// A family is named by the type that it takes A in. Direct kernels, for a few rows, decode the
// weights as they multiply. For more rows the weights are decoded once, to a panel in cache. The
// two do the same arithmetic on each element, so a row's bits do not depend on which it meets.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "cpu/kernel.hpp"
#include "formats/format.hpp"
#include "formats/mxfp4_layout.hpp"

namespace tilemul::cpu::quantized {

inline constexpr int kSlice = 32;
inline constexpr int kSteps = 8;
inline constexpr std::int64_t kChunkSlices = 8;
inline constexpr std::int64_t kChunk = kChunkSlices * kSlice;
inline constexpr std::int64_t kLine = kPanel * 4;  // one word of each column

// Pairs of bf16 go twice as fast as floats, so a chunk is too short to repay loading and storing
// the sums. Their kernels sum this much from zero.
inline constexpr std::int64_t kBf16SpanSlices = 2 * kChunkSlices;

enum class Family {
  f32_direct,
  f32_panel,
  int8_direct,
  int8_panel,  // one kernel, for any number of rows
  int8_dot,    // direct, but along K, so with other bits; for weights in place
  bf16_direct,
  bf16_panel,
};
inline constexpr int kFamilyCount = 7;

constexpr bool takes_int8(Family family) {
  return family == Family::int8_direct || family == Family::int8_panel ||
         family == Family::int8_dot;
}
constexpr bool takes_bf16(Family family) {
  return family == Family::bf16_direct || family == Family::bf16_panel;
}

// A slice of panels takes at most this many lines. How they are used is the kernels' own affair,
// except that the last two are as the outer kernels read them.
inline constexpr std::int64_t kByteSliceLines = 16;
inline constexpr std::int64_t kScaledF32SliceLines = kSlice + 1;
inline constexpr std::int64_t kF32SliceLines = kSlice;
inline constexpr std::int64_t kBf16SliceLines = kSlice / 2;

// All that an int8 panel kernel knows of a format.
struct Kind {
  constexpr int groups() const { return kSlice / group; }  // in a slice
  bool operator==(const Kind&) const = default;

  int group = kSlice;
  bool has_offsets = false;
  bool is_wide = false;  // its sums do not fit the 16 bits that the instruction set would use
  bool counts_in_scales = false;  // see Int8Sums for these two
  bool has_long_scales = false;
};

// A slice of a rounded A is its 32 bytes and their f32 scale, which is NaN if they are not finite.
// A start follows for each group, and then, for weights with offsets, the sum of each group in f32.
struct Int8Form {
  static constexpr std::int64_t kScale = kSlice;
  constexpr std::int64_t start(int index) const { return kScale + 4 + 4 * index; }
  constexpr std::int64_t sum(int index) const { return start(groups + index); }
  constexpr std::int64_t signs() const { return sum(has_sums ? groups : 0); }
  constexpr std::int64_t bytes() const { return signs() + (has_signs ? kSlice : 0); }

  int groups = 1;
  bool has_sums = false;
  // Then the bytes are magnitudes, and 32 more at the end have all their bits set where A is
  // negative.
  bool has_signs = false;
  // x86 multiplies a signed byte by an unsigned one, so one side has a bias added. The sums start
  // from a value that cancels it.
  bool is_unsigned = false;
  int bias_of_weights = 0;
  std::uint32_t base_of_starts = 0;
};

enum class Source {
  packed,
  blocks,         // in place, as GGUF stores them
  beside_scales,  // in place, with the loose fields in an array of their own
};
inline constexpr int kSourceCount = 3;

// Null for a source that is not served.
template <class Function>
using BySource = std::array<Function, kSourceCount>;

// Whole panels of weights. Strides are in bytes.
struct Codes {
  const std::byte* data;  // in place, the first word
  std::int64_t panel_stride = 0;
  std::int64_t column_stride = 0;  // these two are for weights in place
  std::int64_t block_stride = 0;
  // Beside scales: [panel][block][column], or for int8_dot [column][block].
  const std::byte* scales = nullptr;
  std::int64_t scale_stride = 0;  // of the first of those axes
  // With side arrays the codes are packed, and `scales` is [panel][entry]: see side_entry_bytes().
  // Each entry serves 2^shift values of k, and `data` is this far along them.
  int shift = 0;
  int k = 0;
};

// A line of scales in f32. With offsets a line follows that, added to q, takes the zero point off.
constexpr std::int64_t side_entry_bytes(const formats::Format& format) {
  return (format.has_offsets ? 2 : 1) * kLine;
}
inline constexpr std::int64_t kMostSideEntries = 32;  // of a panel's span

// One side array of a panel, on its way to those entries. It is times `factors`, plus `addend`.
struct SideLines {
  const std::byte* from = nullptr;  // [group][column]
  std::int64_t repeats = 1;         // lines that a group fills
  std::int64_t first_repeats = 1;
  std::int64_t lines = 0;
  std::byte* to = nullptr;
  std::int64_t stride = 0;
  const float* factors = nullptr;  // for each column, or else 1
  float addend = -0.0F;
  std::int64_t ahead = 0;  // from each group to a place to prefetch
};

// How bytes and their scales become f32.
enum class Folding {
  offset,  // q * scale + offset
  zero,    // (q - zero point) * scale, which is exact where the other would round twice
  e4m3,
};
inline constexpr int kFoldingCount = 3;

constexpr Folding folding_of(const formats::Format& format) {
  if (!format.is_integer) return Folding::e4m3;
  return format.has_side_arrays() && format.has_offsets ? Folding::zero : Folding::offset;
}

// Where a byte holds neighbouring weights, kernels take the even ones of a group first, and it is A
// that is reordered.
constexpr formats::BitField evens_first(int group) {
  return {.offset = 0, .bits = 4, .run = group / 2};
}

// Memory to prefetch: a run for each panel of a strip.
struct Ahead {
  std::uintptr_t address;
  std::int64_t panel_stride;
  std::int64_t bytes;  // of each run
};

struct Strip {
  const std::byte* a;  // slices of f32, of bf16 or in an Int8Form
  std::int64_t a_row_stride;
  std::int64_t a_chunk_stride;
  Codes b;
  std::int64_t rows;  // for int8_panel; the others take as many as their tile has
  std::int64_t panels;
  std::int64_t columns;  // for int8_dot, which needs no whole panels
  std::int64_t slices;   // whole blocks, and at most a chunk if they have been decoded

  float* sums;  // the products are added to these; int8_dot takes a segment, and sets them
  std::int64_t sums_stride;

  // A kernel on decoded weights spreads its requests for these over its work.
  Ahead ahead;
  // The others walk along the same runs as they go, a little ahead of themselves. From
  // `ahead.bytes` on, their requests go this much further, where the weights of a later call are.
  std::uintptr_t jump;
  bool stops_at_l2;  // see QuantizedTuning
};

struct Kernel {
  Family family;
  int rows;
  int columns;
  BySource<void (*)(Strip& strip)> run;  // none if it stands for the set's outer kernels
  Kind kind{};                           // of an int8_panel kernel
};

// Turns at most a chunk of some panels into another form. A bf16_panel takes a span.
using Decode = void (*)(const Codes& from, std::int64_t panels, std::int64_t slices, std::byte* to);

// In the tables below, a family's kernels are neighbours, with one for each number of rows from 1
// up.

// What one format has for one vector width.
struct F32Decoding {
  // A format without kernels decodes to bytes, with a scale and an offset for every 16. Those are
  // folded to f32, which rounds each weight at most once, just as dequantising does.
  std::span<const Kernel> kernels;
  BySource<Decode> decode;
  // Packs one panel of Source::blocks.
  void (*interleave)(const Codes& from, std::int64_t blocks, std::byte* to);

  float excess = 1;  // the sums are too large by this power of two

  // These two are for MXFP4, and take blocks as GGUF stores them.
  void (*quantize)(const float* values, std::int64_t blocks, formats::mx::Rule rule,
                   std::byte* to) = nullptr;
  void (*dequantize)(const std::byte* from, std::int64_t blocks, float* values) = nullptr;
};

// Takes at most a chunk.
using RoundA = void (*)(const float* values, std::int64_t slices, const Int8Form& form,
                        std::byte* to);

// What one format has for one way to multiply bytes. It is empty unless q is an integer.
struct Int8Decoding {
  std::span<const Kernel> kernels{};  // all but int8_panel
  BySource<Decode> decode{};
  Kind kind{};
  Int8Form direct_form{};
  Int8Form panel_form{};

  float excess = 1;

  // The rest is for MXFP4. A that is rounded to its codes has the same excess as the weights.
  RoundA round_to_codes = nullptr;
  void (*arrange_for_dot)(std::byte* chunk, std::int64_t slices) = nullptr;
};

struct Folder {
  std::span<const Kernel> kernels;  // on bytes with their scales
  Decode fold;                      // from those to f32
};

// What all formats share.
struct F32Routines {
  std::array<Folder, kFoldingCount> folders;
  std::array<void (*)(const SideLines& lines), formats::kSideTypeCount> widen_side;
  // Multiplies whole panels of sums by `factor`, and returns whether they are all finite.
  bool (*rescale)(Sums sums, std::int64_t rows, std::int64_t columns, float factor);
};

struct Int8Routines {
  std::span<const Kernel> kernels;  // an int8_panel for each Kind
  RoundA round;
  // A probe for the ceiling. It returns how many operations it did.
  double (*spin_multiply_adds)(std::int64_t rounds);
};

// For a CPU that multiplies pairs of bf16.
struct Bf16Routines {
  // These are for the format that is exact in bf16. With tile registers there is just one direct
  // kernel, which takes Strip::rows up to its own, and returns the registers as it found them.
  std::span<const Kernel> kernels;
  BySource<Decode> decode;
  // Puts slices of A in the order of its steps, for codes that are in this order.
  void (*arrange)(std::byte* values, std::int64_t slices, formats::mx::Order order);

  // Rounds the others from bytes with their scales. Null where int8 is faster.
  std::array<Decode, kFoldingCount> folds{};
};

// What each format's own object holds for a set and for an extension of it. Either may lack parts.
struct Decodings {
  const F32Decoding* f32 = nullptr;
  const Int8Decoding* int8 = nullptr;
  const Int8Decoding* extended_int8 = nullptr;
};

struct FormatRoutines {
  F32Decoding f32;
  Int8Decoding int8;
};

// What an instruction set has.
struct Routines {
  const F32Routines* f32;
  const Int8Routines* int8;
  std::span<const FormatRoutines> formats;  // in the order of their list
};

}  // namespace tilemul::cpu::quantized
