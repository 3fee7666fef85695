// AMX's TDPBF16PS, which multiplies 16 rows of A by 32 values of k of a panel of pairs, and
// flushes subnormals. Each element is summed alone, so its bits do not depend on the tile's height.
#include "cpu/isa/amx_loan.hpp"
#include "cpu/isa/avx512.hpp"
#include "cpu/isa/tables.hpp"

namespace tilemul::cpu {
namespace {

using Vec = Avx512::Vec;

constexpr int kStepDepth = kTileRowBytes / 2;
constexpr std::int64_t kLine = kTileRowBytes;
constexpr std::int64_t kTileBytes = kTileRows * kLine;
constexpr int kLinesPerStep = 2 * kTileRows;  // of weights

// Tiles are not renamed, so each is loaded just before its first use, long after its last.
template <bool Tall, bool Wide>
TILEMUL_INLINE void step(const std::byte* a, std::int64_t a_stride, const std::byte* b,
                         std::int64_t panel_stride) {
  Tiles::load<top>(a, a_stride);
  Tiles::load_once<left>(b, kLine);
  Tiles::multiply<top_left, top, left>();
  if constexpr (Wide) {
    Tiles::load_once<right>(b + panel_stride, kLine);
    Tiles::multiply<top_right, top, right>();
  }
  if constexpr (Tall) {
    Tiles::load<bottom>(a + kTileRows * a_stride, a_stride);
    Tiles::multiply<bottom_left, bottom, left>();
    if constexpr (Wide) Tiles::multiply<bottom_right, bottom, right>();
  }
}

// One request for each line among the next `requests` of a walk. Memory serves four streams half as
// fast again as one, so the quarters of a long run are fetched side by side.
TILEMUL_INLINE void prefetch(Prefetcher& walk, int requests) {
  constexpr std::uintptr_t kLongRun = 8192;
  constexpr int kStreams = 4;
  if (walk.step == 0) return;
  const std::uintptr_t end = walk.next + requests * walk.step;
  if (walk.run_bytes < kLongRun) {
    for (std::uintptr_t address = walk.next; address < end; address += kLine) {
      Prefetcher::fetch<Prefetcher::l2>(address);
    }
  } else {
    const std::uintptr_t first = ((walk.next - walk.run) / kStreams + kLine - 1) / kLine * kLine;
    for (std::uintptr_t offset = first; offset < (end - walk.run) / kStreams; offset += kLine) {
      TILEMUL_UNROLL for (int stream = 0; stream < kStreams; ++stream) {
        Prefetcher::fetch<Prefetcher::l2>(walk.run + stream * (walk.run_bytes / kStreams) + offset);
      }
    }
  }
  walk.advance_to(end);
}

// A's strip stays in L1 while the weights pass from L2. Sums leave the tiles through a buffer, and
// vector code takes them on from there a few rows at a time, while the next are multiplied.
class TileStrip {
 public:
  explicit TileStrip(Strip& strip)
      : strip_(strip),
        steps_(strip.depth / kStepDepth),
        rest_(static_cast<int>(strip.depth % kStepDepth)),
        rows_per_step_(steps_ == 0 ? 0 : (strip.rows + steps_ - 1) / steps_),
        waiting_row_(strip.rows) {}

  template <bool Tall>
  void run() {
    if (rest_ != 0) pad_a();
    std::int64_t column = 0;
    for (; column + kPanel < strip_.columns; column += kColumns) multiply<Tall, true>(column);
    if (column < strip_.columns) multiply<Tall, false>(column);
    finish_rows(kRows);
  }

 private:
  template <bool Tall, bool Wide>
  [[gnu::noinline]] void multiply(std::int64_t column) {
    const std::byte* a = strip_.a;
    const std::byte* b = strip_.b.data + column / kPanel * strip_.b.group_stride;
    Tiles::zero<top_left>();
    if constexpr (Wide) Tiles::zero<top_right>();
    if constexpr (Tall) Tiles::zero<bottom_left>();
    if constexpr (Tall && Wide) Tiles::zero<bottom_right>();

    for (const std::byte* end = a + steps_ * kLine; a != end; a += kLine, b += kTileBytes) {
      step<Tall, Wide>(a, strip_.a_stride, b, strip_.b.group_stride);
      work_between_steps();
    }
    if (rest_ != 0) {
      pad_weights(b, padded_b_);
      if constexpr (Wide) pad_weights(b + strip_.b.group_stride, padded_b_ + kTileBytes);
      step<Tall, Wide>(padded_a_, kLine, padded_b_, kTileBytes);
    }

    finish_rows(kRows);
    Tiles::store<top_left>(&waiting_[0][0], sizeof waiting_[0]);
    if constexpr (Wide) Tiles::store<top_right>(&waiting_[0][kPanel], sizeof waiting_[0]);
    if constexpr (Tall) Tiles::store<bottom_left>(&waiting_[kTileRows][0], sizeof waiting_[0]);
    if constexpr (Tall && Wide) {
      Tiles::store<bottom_right>(&waiting_[kTileRows][kPanel], sizeof waiting_[0]);
    }
    waiting_row_ = 0;
    waiting_column_ = column;
  }

  // A shallower tile would need another configuration, which would zero the sums. So the end of K
  // is copied, and both sides are padded: zero times what lay there could be NaN.
  void pad_a() {
    const std::byte* from = strip_.a + steps_ * kLine;
    for (std::int64_t row = 0; row < strip_.rows; ++row) {
      Avx512::store<Type::f32>(padded_a_ + row * kLine,
                               Avx512::load_first_of_pairs(from + row * strip_.a_stride, rest_));
    }
  }

  void pad_weights(const std::byte* from, std::byte* to) const {
    for (int pair = 0; pair < kTileRows; ++pair) {
      Avx512::store<Type::f32>(to + pair * kLine, 2 * pair < rest_
                                                      ? Avx512::load<Type::f32>(from + pair * kLine)
                                                      : Vec{});
    }
  }

  [[gnu::noinline]] void work_between_steps() {
    // Enough to fetch the next strip of A during eight tiles.
    prefetch(strip_.next_a, kRows / 8);
    prefetch(strip_.next_b, kLinesPerStep);
    finish_rows(rows_per_step_);
  }

  TILEMUL_INLINE void finish_rows(std::int64_t most) {
    const std::int64_t first = waiting_row_;
    const std::int64_t end = first + most < strip_.rows ? first + most : strip_.rows;
    if (first == end) return;
    waiting_row_ = end;
    if (strip_.y.data == nullptr) return keep_rows(first, end);
    kernels::with_type(strip_.y.type,
                       [&](auto tag) TILEMUL_LAMBDA { write_rows<tag()>(first, end); });
  }

  // Calls store(row, offset, its place in the sums, total) for each vector of these rows.
  template <class Store>
  TILEMUL_INLINE void for_each_total(std::int64_t first, std::int64_t end, const Store& store) {
    const bool wide = waiting_column_ + kPanel < strip_.columns;
    const bool accumulate = strip_.accumulate;
    const std::int64_t stride = strip_.sums_stride;
    float* sums = strip_.sums + first * stride + waiting_column_;
    for (std::int64_t row = first; row < end; ++row, sums += stride) {
      const auto finish = [&](int offset) TILEMUL_LAMBDA {
        Vec total = kernels::load_floats<Avx512>(&waiting_[row][offset]);
        if (accumulate) total += kernels::load_floats<Avx512>(sums + offset);
        store(row, offset, sums + offset, total);
      };
      finish(0);
      if (wide) finish(kPanel);
    }
  }

  TILEMUL_INLINE void keep_rows(std::int64_t first, std::int64_t end) {
    for_each_total(first, end, [](std::int64_t, int, float* sums, Vec total) TILEMUL_LAMBDA {
      kernels::store_floats<Avx512>(sums, total);
    });
  }

  // To the bit as in the epilogue.
  template <Type Y>
  [[gnu::noinline]] void write_rows(std::int64_t first, std::int64_t end) {
    const Vec alpha = Avx512::broadcast(strip_.alpha);
    const Vec beta = Avx512::broadcast(strip_.beta);
    const float* const bias = strip_.bias == nullptr ? nullptr : strip_.bias + waiting_column_;
    std::byte* const y = strip_.y.data + waiting_column_ * kernels::kSize<Y>;
    const std::int64_t stride = strip_.y.row_stride;
    const std::int64_t columns = strip_.columns - waiting_column_;
    for_each_total(first, end, [&](std::int64_t row, int offset, float*, Vec total) TILEMUL_LAMBDA {
      const Vec value =
          bias == nullptr
              ? total * alpha
              : Avx512::fma(alpha, total, kernels::load_floats<Avx512>(bias + offset) * beta);
      kernels::store_up_to<Avx512, Y>(y + row * stride + offset * kernels::kSize<Y>,
                                      kernels::with_canonical_nan<Avx512>(value), columns - offset);
    });
  }

  Strip& strip_;
  const std::int64_t steps_;
  const int rest_;  // the depth after the whole steps
  const std::int64_t rows_per_step_;
  std::int64_t waiting_row_;  // the first of `waiting_` that is not finished
  std::int64_t waiting_column_ = 0;
  alignas(kLine) float waiting_[kRows][kColumns];
  alignas(kLine) std::byte padded_a_[2 * kTileBytes];
  alignas(kLine) std::byte padded_b_[2 * kTileBytes];
};

void multiply_strip(Strip& strip) {
  borrow_tiles(strip.tiles, strip.rows);
  TileStrip tiles(strip);
  strip.rows > kTileRows ? tiles.run<true>() : tiles.run<false>();
}

double spin_tiles(std::int64_t rounds) {
  TileLoan loan;
  borrow_tiles(loan, kRows);
  // Zeros would draw less power than real operands, and so allow a faster clock.
  alignas(kLine) std::uint16_t factors[kTileRows][kStepDepth];
  for (int i = 0; i < kTileRows * kStepDepth; ++i) {
    factors[i / kStepDepth][i % kStepDepth] = 0x3C00 + i * 37 % 256;
  }
  Tiles::load<top>(factors, kLine);
  Tiles::load<bottom>(factors, kLine);
  Tiles::load<left>(factors, kLine);
  Tiles::load<right>(factors, kLine);
  // A step takes about as long as eight rounds of a vector probe.
  const std::int64_t steps = (rounds + 7) / 8;
  for (std::int64_t i = 0; i < steps; ++i) {
    Tiles::multiply<top_left, top, left>();
    Tiles::multiply<top_right, top, right>();
    Tiles::multiply<bottom_left, bottom, left>();
    Tiles::multiply<bottom_right, bottom, right>();
  }
  return_tiles(loan);
  return 2.0 * kRows * kColumns * kStepDepth * static_cast<double>(steps);
}

constexpr Kernel kKernels[] = {
    {Family::outer, Operands::pairs, kRows, kColumns, kLinesPerStep, kStepDepth, multiply_strip}};

}  // namespace

// 16 x 16 x 32 multiplications in 16 cycles, beside two vectors of them in one.
constinit const PairRoutines kAmxPairs{.kernels = kKernels,
                                       .spin_multiply_adds = spin_tiles,
                                       .speedup = 16,
                                       .return_tiles = return_tiles};

}  // namespace tilemul::cpu
