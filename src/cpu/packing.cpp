#include "cpu/packing.hpp"

#include <algorithm>
#include <cstring>

#include "core/integers.hpp"
#include "cpu/sharing.hpp"

namespace tilemul::cpu {
namespace {

// A rectangle of one matrix, in both forms.
struct Piece {
  Matrix strided;
  Panels panels;
  std::int64_t rows;
  std::int64_t columns;
};

class Pieces {
 public:
  explicit Pieces(const core::Conversion& job)
      : job_(job), down_(core::ceil_div(job.k, kRows)), across_(core::ceil_div(job.n, kColumns)) {}

  std::int64_t count() const { return job_.batch.count() * down_ * across_; }

  Piece at(std::int64_t index) const {
    const std::int64_t k = index % down_ * kRows;
    const std::int64_t column = index / down_ % across_ * kColumns;
    const core::Offsets offsets = job_.batch.offsets(index / down_ / across_);
    const Matrix strided = job_.strided().from(k, column, job_.packs() ? offsets.b : offsets.y);
    std::byte* packed = job_.packed().data + (job_.packs() ? offsets.y : offsets.b);
    const std::int64_t rows = std::min(kRows, job_.k - k);
    const std::int64_t columns = std::min(kColumns, job_.n - column);
    const Type type = strided.type;
    if (job_.packed().layout.is_plain()) {  // the transposed matrix, with its panels side by side
      const std::int64_t size = formats::size_of(type);
      return {strided.transposed(),
              {packed + k * size, job_.packed().layout.depth * size, kPanel * size},
              columns,
              rows};
    }
    const Panels panels{packed + packed_offset(type, job_.k, k, column), packed_step(type),
                        packed_offset(type, job_.k, 0, kPanel)};
    return {strided, panels, rows, columns};
  }

 private:
  static constexpr std::int64_t kRows = 512;
  static constexpr std::int64_t kColumns = 8 * kPanel;

  const core::Conversion& job_;
  std::int64_t down_;
  std::int64_t across_;
};

template <std::size_t Size, int StepDepth>
void unpack_piece(const Piece& piece) {
  for (std::int64_t first = 0; first < piece.columns; first += kPanel) {
    const std::byte* panel = piece.panels.data + first / kPanel * piece.panels.panel_stride;
    const std::int64_t columns = std::min(kPanel, piece.columns - first);
    for (std::int64_t row = 0; row < piece.rows; ++row) {
      const std::byte* step = panel + row / StepDepth * piece.panels.row_stride;
      for (std::int64_t column = 0; column < columns; ++column) {
        std::memcpy(piece.strided.from(row, first + column).data,
                    step + (column * StepDepth + row % StepDepth) * Size, Size);
      }
    }
  }
}

bool is_in_pairs(const core::Conversion& job) {
  return job.strided().type == Type::bf16 && !job.packed().layout.is_plain();
}

}  // namespace

core::PackedLayout packed_layout(tilemul_dtype weights, std::int64_t depth, std::int64_t columns) {
  if (core::kDTypes[weights].format != nullptr) return {depth, kPanel};
  // Plain columns go to dot kernels, which need some depth to repay summing their lanes.
  constexpr std::int64_t kNarrowColumns = 12;
  constexpr std::int64_t kDepthPerColumn = 8;
  if (columns > kNarrowColumns || depth < kDepthPerColumn * columns) {
    return {panel_pitch(static_cast<Type>(weights), depth), kPanel};
  }
  // Each starts on a cache line, and an odd number of these apart they share no set of the cache.
  constexpr std::int64_t kLine = 32;
  return {(core::ceil_div(depth, kLine) | 1) * kLine, 1};
}

void copy_floats(const core::Conversion& job, const InstructionSet& isa, const Team& team,
                 int threads, std::byte* queue_memory) {
  const auto copy = is_in_pairs(job) ? isa.copy_as_pairs : isa.copy;
  const auto unpack_halves = is_in_pairs(job) ? unpack_piece<2, 2> : unpack_piece<2, 1>;
  const auto unpack = job.strided().type == Type::f32 ? unpack_piece<4, 1> : unpack_halves;
  const Pieces pieces(job);
  const auto weights = static_cast<double>(job.batch.count() * job.k * job.n);
  const int workers = workers_for(weights * kCyclesPerCopiedWeight, threads);
  team.share(pieces.count(), workers, queue_memory, [&](std::int64_t index) {
    const Piece piece = pieces.at(index);
    job.packs() ? copy(piece.strided, piece.rows, piece.columns, piece.panels) : unpack(piece);
  });
}

}  // namespace tilemul::cpu
