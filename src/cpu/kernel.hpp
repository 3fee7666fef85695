// The contract between the portable frame and an instruction set.
//
// A kernel computes a strip: as many rows as its tile has, any number of columns, and one chunk of
// K. It neither allocates nor threads. Within a family, an element's bits depend on the chunk
// alone, never on the tile or on where in it the element lies. So the frame may cut rows and
// columns however it likes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "core/types.hpp"
#include "cpu/prefetcher.hpp"

namespace tilemul::cpu {

using core::Matrix;
using formats::Type;

// Packed and staged weights are panels of this many columns, stored [k][column] and padded with
// zeros. One step of an f32 panel is a cache line. So is one of a panel of pairs, which holds bf16
// as [k / 2][column][2], and pads an odd K with zeros.
inline constexpr std::int64_t kPanel = 16;
inline constexpr int kMaxSweepRows = 64;

enum class Family {
  // Broadcasts an element of A against a row of weights. Reads panels, or [K, N] in place.
  outer,
  // Multiplies along K, then sums the lanes. Reads [N, K] in place.
  dot,
  // Holds weights in registers and passes any number of rows over them. Reads [K, N] in place.
  sweep,
};
inline constexpr int kFamilyCount = 3;

// What a kernel multiplies.
enum class Operands {
  f32,  // these three: A in f32, by weights of that type, which it widens
  f16,
  bf16,
  packed_bf16,  // the same, from panels of pairs; outer only
  pairs,        // bf16 by bf16, two values of k at once; outer reads panels of pairs
};
inline constexpr int kOperandsCount = 5;

constexpr Operands widened(Type weights) {
  return static_cast<Operands>(weights);
}
static_assert(widened(Type::f32) == Operands::f32 && widened(Type::bf16) == Operands::bf16);

constexpr Type a_type(Operands operands) {
  return operands == Operands::pairs ? Type::bf16 : Type::f32;
}
constexpr Type weight_type(Operands operands) {
  return operands > Operands::bf16 ? Type::bf16 : static_cast<Type>(operands);
}
constexpr bool has_panels_of_pairs(Operands operands) {
  return operands > Operands::bf16;
}

// Where a kernel finds its weights, in bytes.
struct Weights {
  const std::byte* data;
  std::int64_t depth_stride;  // not dot: from one k, or one step of a panel, to the next
  std::int64_t group_stride;  // from one panel to the next; for dot, from one column to the next
};

// A thread's tile registers, which kernels borrow and keep from strip to strip, since configuring
// them is slow. No other code may use the registers until PairRoutines::return_tiles.
struct TileLoan {
  std::int64_t rows = 0;  // that they are configured for; 0 if they are not borrowed
  std::byte found[64];    // the configuration to put back
};

struct Strip {
  // Rows that are contiguous along K, at any alignment. For pairs, a zero follows an odd depth.
  const std::byte* a;
  std::int64_t a_stride;  // in bytes
  Weights b;              // all but dot read whole panels, whatever `columns` is
  std::int64_t rows;
  std::int64_t depth;
  std::int64_t columns;

  // The products are added to these if `accumulate`, and otherwise replace them. A kernel may use
  // up to kPanel floats past `columns` in each row.
  float* sums;
  std::int64_t sums_stride;
  bool accumulate;
  float* running_sums;  // sweep only: room for the strip's sums, to use as it likes

  // Outer only. If `y.data` is set, alpha times the result goes there, to contiguous rows, and not
  // to `sums`. So does beta times `bias`, one row of whole panels, if that is set.
  Matrix y;
  const float* bias;
  float alpha;
  float beta;

  Prefetcher next_a;
  Prefetcher next_b;
  TileLoan tiles;
};

struct Kernel {
  Family family;
  Operands operands;
  int rows;
  int columns;
  int prefetches_per_step;  // how often it advances `next_b` for each `depth_step` of a tile
  int depth_step;
  void (*run)(Strip& strip);
};

// Memory that receives panels. Row-major memory is the case panel_stride = kPanel elements.
struct Panels {
  std::byte* data;
  std::int64_t row_stride;
  std::int64_t panel_stride;
};

using CopyToPanels = void (*)(const Matrix& from, std::int64_t rows, std::int64_t columns,
                              const Panels& to);

// The rest of the operation, for the rectangle of Y that starts at `y`.
struct Epilogue {
  Matrix y;
  Matrix bias;  // absent if its data is null
  float alpha;
  float beta;
  core::Activation activation;
};

// f32 sums in scratch memory, whose rows are padded to a whole panel.
struct Sums {
  float* data;
  std::int64_t stride;
};

struct FloatRoutines {
  int lanes;  // floats in a vector

  // The kernels of one family and kind of operands are neighbours. Outer and dot have one for each
  // number of rows from 1 up, in that order. Sweep has one for all.
  std::span<const Kernel> kernels;

  // Copy a matrix of any strides into panels: as f32, or bit for bit.
  CopyToPanels widen;
  CopyToPanels copy;

  // Copies bf16 of any strides into panels of pairs, and widens one such panel.
  CopyToPanels copy_as_pairs;
  void (*widen_pairs)(const std::byte* from, std::int64_t rows, float* to);

  void (*add)(Sums to, Sums from, std::int64_t rows, std::int64_t columns);

  // Applies the epilogue and writes Y. It overwrites `sums`.
  void (*finish)(Sums sums, std::int64_t rows, std::int64_t columns, const Epilogue& epilogue);

  // Probes for the machine's ceilings. The first returns how many operations it did.
  double (*spin_multiply_adds)(std::int64_t rounds);
  void (*read_memory)(const std::byte* data, std::int64_t bytes, int streams);
};

// For a CPU that multiplies pairs of bf16 faster than it widens them.
struct PairRoutines {
  std::span<const Kernel> kernels;
  double (*spin_multiply_adds)(std::int64_t rounds);
  int speedup = 2;  // over multiply-adds of f32

  // Set if the kernels use tile registers. Then there is just one: an outer kernel for any number
  // of rows up to its own, which takes panels whose steps are contiguous.
  void (*return_tiles)(TileLoan& loan) = nullptr;
};

namespace quantized {
struct Routines;
struct Bf16Routines;
}  // namespace quantized
struct Tuning;

// Extensions of one vector width share their float routines.
struct InstructionSet : FloatRoutines {
  const char* name;
  const Tuning* tuning;
  const quantized::Routines* quantized;
  const PairRoutines* pairs = nullptr;
  const quantized::Bf16Routines* quantized_bf16 = nullptr;  // needs `pairs`
};

}  // namespace tilemul::cpu
