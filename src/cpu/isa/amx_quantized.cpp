// Quantised weights and a bf16 A for AMX. TDPBF16PS rounds in its own way, so where MXFP4 meets A
// as it is, even one row must use it.
#include "cpu/decoders/mxfp4/bf16.hpp"
#include "cpu/isa/amx_loan.hpp"
#include "cpu/isa/avx512_pair_codes.hpp"
#include "cpu/isa/tables.hpp"

namespace tilemul::cpu {
namespace {

using Isa = Avx512PairCodes;
using quantized::Codes;
using quantized::Folding;
using quantized::kBf16SliceLines;
using quantized::kBf16SpanSlices;
using quantized::kLine;
using quantized::Source;
using quantized::kernels::fold_to_bf16;

// Tiles load only from memory, so each block is decoded into a ring in L1. Unlike expanding a whole
// span first, that lets the vector units, the tiles and memory all work at once.
template <Source S, int Panels>
class DirectTile {
 public:
  static void run(quantized::Strip& strip, std::int64_t panel) {
    DirectTile tile(strip, panel);
    quantized::kernels::BlockStream<Isa, S, Panels> stream(strip, panel);
    for (std::int64_t block = 0; block < strip.slices + kLag; ++block) {
      if (block < strip.slices) tile.decode(stream.take_block(), block);
      if (block >= kLag) tile.multiply(block - kLag);
    }
    tile.add_waiting();
  }

 private:
  static constexpr bool kWide = Panels == 2;
  // Stores are not forwarded to tiles, so a block is loaded only when they have reached the cache.
  static constexpr std::int64_t kLag = 2;
  static constexpr std::size_t kRing = 4;

  DirectTile(const quantized::Strip& strip, std::int64_t panel)
      : strip_(strip), sums_(strip.sums + panel * kPanel), tall_(strip.rows > kTileRows) {}

  TILEMUL_INLINE void decode(const Codes& from, std::size_t block) {
    TILEMUL_UNROLL for (int panel = 0; panel < Panels; ++panel) {
      quantized::kernels::ToPairs<Isa>::store(
          quantized::kernels::Mxfp4Block<Isa, S>(from, panel, 0), 0, ring_[block % kRing][panel]);
    }
  }

  TILEMUL_INLINE void multiply(std::size_t block) {
    const std::size_t place = block % kBf16SpanSlices;
    const std::byte* a =
        strip_.a + block / kBf16SpanSlices * strip_.a_chunk_stride + place * kTileRowBytes;
    const std::int64_t a_stride = strip_.a_row_stride;
    if (place == 0) zero_sums();
    Tiles::load<top>(a, a_stride);
    Tiles::load<left>(ring_[block % kRing][0], kLine);
    Tiles::multiply<top_left, top, left>();
    if constexpr (kWide) {
      Tiles::load<right>(ring_[block % kRing][1], kLine);
      Tiles::multiply<top_right, top, right>();
    }
    if (tall_) {
      Tiles::load<bottom>(a + kTileRows * a_stride, a_stride);
      Tiles::multiply<bottom_left, bottom, left>();
      if constexpr (kWide) Tiles::multiply<bottom_right, bottom, right>();
    }
    if (place + 1 == kBf16SpanSlices || std::cmp_equal(block + 1, strip_.slices)) store_sums();
  }

  TILEMUL_INLINE void zero_sums() const {
    Tiles::zero<top_left>();
    if constexpr (kWide) Tiles::zero<top_right>();
    if (!tall_) return;
    Tiles::zero<bottom_left>();
    if constexpr (kWide) Tiles::zero<bottom_right>();
  }

  // They are added a span later, so that nothing waits for the tiles.
  TILEMUL_INLINE void store_sums() {
    add_waiting();
    waiting_rows_ = strip_.rows;
    Tiles::store<top_left>(&waiting_[0][0], sizeof waiting_[0]);
    if constexpr (kWide) Tiles::store<top_right>(&waiting_[0][kPanel], sizeof waiting_[0]);
    if (!tall_) return;
    Tiles::store<bottom_left>(&waiting_[kTileRows][0], sizeof waiting_[0]);
    if constexpr (kWide) {
      Tiles::store<bottom_right>(&waiting_[kTileRows][kPanel], sizeof waiting_[0]);
    }
  }

  TILEMUL_INLINE void add_waiting() const {
    using kernels::load_floats;
    for (std::int64_t row = 0; row < waiting_rows_; ++row) {
      TILEMUL_UNROLL for (int column = 0; column < Panels * kPanel; column += kPanel) {
        float* sum = sums_ + row * strip_.sums_stride + column;
        kernels::store_floats<Isa>(
            sum, load_floats<Isa>(&waiting_[row][column]) + load_floats<Isa>(sum));
      }
    }
  }

  const quantized::Strip& strip_;
  float* const sums_;
  const bool tall_;
  std::int64_t waiting_rows_ = 0;
  alignas(kLine) float waiting_[kRows][Panels * kPanel];
  alignas(kLine) std::byte ring_[kRing][Panels][kBf16SliceLines * kLine];
};

template <Source S>
void direct_strip(quantized::Strip& strip) {
  TileLoan loan;
  borrow_tiles(loan, strip.rows);
  std::int64_t panel = 0;
  for (; panel + 2 <= strip.panels; panel += 2) DirectTile<S, 2>::run(strip, panel);
  if (panel < strip.panels) DirectTile<S, 1>::run(strip, panel);
  return_tiles(loan);
}

constexpr quantized::Kernel kKernels[] = {
    {quantized::Family::bf16_direct,
     kRows,
     kColumns,
     {direct_strip<Source::packed>, direct_strip<Source::blocks>,
      direct_strip<Source::beside_scales>}},
    {quantized::Family::bf16_panel, kRows, kColumns, {}}};

}  // namespace

constinit const quantized::Bf16Routines kAmxBf16Routines{
    .kernels = kKernels,
    .decode = quantized::kernels::kPairDecoders<Isa>,
    .arrange = quantized::kernels::arrange_pairs<Isa>,
    .folds = {fold_to_bf16<Isa, Folding::offset>, fold_to_bf16<Isa, Folding::zero>,
              fold_to_bf16<Isa, Folding::e4m3>}};

}  // namespace tilemul::cpu
