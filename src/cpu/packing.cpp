#include "cpu/packing.hpp"

#include <algorithm>
#include <atomic>
#include <cstring>

#include "core/integers.hpp"

namespace tilemul::cpu {
namespace {

// A rectangle of one matrix, in both forms.
struct Piece {
  Matrix strided;
  Panels panels;
  std::int64_t rows;
  std::int64_t columns;
};

template <class Body>
void for_each_piece(const core::Repacking& job, const Team& team, int threads, const Body& body) {
  constexpr std::int64_t kRows = 512;
  constexpr std::int64_t kColumns = 8 * kPanel;
  const Type type = job.strided.type;
  const std::int64_t down = core::ceil_div(job.k, kRows);
  const std::int64_t across = core::ceil_div(job.n, kColumns);
  const std::int64_t pieces = job.batch.count() * down * across;
  const std::int64_t useful = job.batch.count() * job.k * job.n / (kRows * kColumns);
  std::atomic<std::int64_t> next = 0;
  team.run(static_cast<int>(std::clamp<std::int64_t>(useful, 1, threads)), [&](int /*worker*/) {
    for (std::int64_t index = next++; index < pieces; index = next++) {
      const std::int64_t k = index % down * kRows;
      const std::int64_t column = index / down % across * kColumns;
      const core::Offsets offsets = job.batch.offsets(index / down / across);
      const Matrix strided = job.strided.from(k, column, offsets.b);
      std::byte* packed = job.packed + offsets.y;
      const std::int64_t rows = std::min(kRows, job.k - k);
      const std::int64_t columns = std::min(kColumns, job.n - column);
      if (job.layout.is_plain()) {  // the transposed matrix, with its panels side by side
        const std::int64_t size = formats::size_of(type);
        body(Piece{strided.transposed(),
                   {packed + k * size, job.layout.depth * size, kPanel * size},
                   columns,
                   rows});
      } else {
        const Panels panels{packed + packed_offset(type, job.k, k, column), packed_step(type),
                            packed_offset(type, job.k, 0, kPanel)};
        body(Piece{strided, panels, rows, columns});
      }
    }
  });
}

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

bool is_in_pairs(const core::Repacking& job) {
  return job.strided.type == Type::bf16 && !job.layout.is_plain();
}

}  // namespace

core::PackedLayout packed_layout(tilemul_dtype weights, std::int64_t depth, std::int64_t columns) {
  if (weights == TILEMUL_MXFP4) return {depth, kPanel};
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

void pack(const core::Repacking& job, const InstructionSet& isa, const Team& team, int threads) {
  const auto copy = is_in_pairs(job) ? isa.copy_as_pairs : isa.copy;
  for_each_piece(job, team, threads, [&](const Piece& piece) {
    copy(piece.strided, piece.rows, piece.columns, piece.panels);
  });
}

void unpack(const core::Repacking& job, const Team& team, int threads) {
  const auto unpack_halves = is_in_pairs(job) ? unpack_piece<2, 2> : unpack_piece<2, 1>;
  for_each_piece(job, team, threads,
                 job.strided.type == Type::f32 ? unpack_piece<4, 1> : unpack_halves);
}

}  // namespace tilemul::cpu
