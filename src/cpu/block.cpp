#include "cpu/block.hpp"

#include <algorithm>
#include <array>

#include "core/buffer.hpp"
#include "cpu/packing.hpp"
#include "cpu/rounding.hpp"
#include "cpu/walks.hpp"

namespace tilemul::cpu {
namespace {

using core::ceil_div;
using core::kCacheLine;

constexpr std::int64_t kFloat = sizeof(float);

// Scattering sums into a column-major Y is slow, so squares of them are transposed first.
void finish_columns(const InstructionSet& isa, Sums sums, std::int64_t rows, std::int64_t columns,
                    const Epilogue& whole) {
  constexpr std::int64_t kSide = 2 * kPanel;
  alignas(kCacheLine) std::array<float, kSide * kSide> square;
  const Matrix from{reinterpret_cast<std::byte*>(sums.data), Type::f32, sums.stride * kFloat,
                    kFloat};
  const Panels to{reinterpret_cast<std::byte*>(square.data()), kSide * kFloat, kPanel * kFloat};
  Epilogue part = whole;
  for (std::int64_t row = 0; row < rows; row += kSide) {
    for (std::int64_t column = 0; column < columns; column += kSide) {
      const std::int64_t height = std::min(kSide, rows - row);
      const std::int64_t width = std::min(kSide, columns - column);
      isa.copy(from.from(row, column).transposed(), width, height, to);
      part.y = whole.y.from(row, column).transposed();
      if (whole.bias.data != nullptr) part.bias = whole.bias.from(row, column).transposed();
      isa.finish({square.data(), kSide}, width, height, part);
    }
  }
}

}  // namespace

Block block_at(const core::Problem& problem, const Plan& plan, std::int64_t index) {
  std::int64_t row = 0;
  std::int64_t column = 0;
  if (plan.row_blocks * plan.column_blocks > 1) {
    row = index % plan.row_blocks * plan.block_rows;
    index /= plan.row_blocks;
    column = index % plan.column_blocks * plan.block_columns;
    index /= plan.column_blocks;
  }
  return {problem.batch.offsets(index), row, column, std::min(plan.block_rows, problem.m - row),
          std::min(plan.block_columns, problem.n - column)};
}

void copy_rows_of_a(const core::Problem& problem, const InstructionSet& isa, Type type,
                    std::int64_t offset, std::int64_t row, std::int64_t rows, std::int64_t k,
                    std::int64_t depth, std::byte* to, std::int64_t stride) {
  const std::int64_t run = problem.row_map != nullptr ? 1 : rows;
  for (std::int64_t r = 0; r < rows; r += run, to += stride) {
    const Matrix from = problem.a.from(problem.place_of(row + r).a, k, offset);
    if (type == Type::bf16 && from.type != type) {
      round_to_bf16(isa, from, run, depth, to, stride);
    } else {
      (type == Type::f32 ? isa.widen : isa.copy)(from, run, depth,
                                                 {to, stride, kPanel * size_of(type)});
    }
  }
}

void finish_rows(const core::Problem& problem, const InstructionSet& isa, const Block& block,
                 Sums sums) {
  Epilogue epilogue{.y = {},
                    .bias = problem.has_bias
                                ? problem.bias.from(block.row, block.column, block.offsets.bias)
                                : Matrix{},
                    .alpha = problem.alpha,
                    .beta = problem.beta,
                    .activation = problem.activation};
  if (block.rows >= kPanel && problem.row_map == nullptr && !problem.y.rows_are_contiguous() &&
      problem.y.columns_are_contiguous()) {
    epilogue.y = problem.y.from(block.row, block.column, block.offsets.y);
    finish_columns(isa, sums, block.rows, block.columns, epilogue);
    return;
  }
  const std::int64_t run = problem.row_map != nullptr ? 1 : block.rows;
  for (std::int64_t r = 0; r < block.rows; r += run) {
    epilogue.y = problem.y.from(problem.place_of(block.row + r).y, block.column, block.offsets.y);
    isa.finish({sums.data + r * sums.stride, sums.stride}, run, block.columns, epilogue);
  }
}

BlockWorker::BlockWorker(const core::Problem& problem, const Plan& plan, const InstructionSet& isa,
                         std::byte* scratch)
    : problem_(problem),
      plan_(plan),
      isa_(isa),
      staged_a_(scratch + plan.scratch.a),
      staged_b_(scratch + plan.scratch.b),
      own_sums_(reinterpret_cast<float*>(scratch + plan.scratch.sums)),
      total_(reinterpret_cast<float*>(scratch + plan.scratch.total)),
      bias_(plan.kernels_write_y && problem.has_bias ? scratch + plan.scratch.bias : nullptr) {
  strip_.sums_stride = plan.sums_stride;
  strip_.running_sums = reinterpret_cast<float*>(scratch + plan.scratch.running_sums);
  strip_.y = problem.y;
  strip_.bias = nullptr;
  strip_.alpha = problem.alpha;
  strip_.beta = problem.beta;
}

void BlockWorker::compute(const Block& block) {
  block_ = block;
  depth_end_ = problem_.k;
  if (bias_ != nullptr) {
    isa_.widen(problem_.bias.from(0, block.column, block.offsets.bias), 1, block.columns,
               {bias_, 0, kPanel * kFloat});
  }
  if (plan_.segments == 1) {
    run_segment(0, own_sums_, Ending::finish);
    return;
  }
  run_segment(0, total_, Ending::keep);
  for (std::int64_t segment = 1; segment < plan_.segments; ++segment) {
    const bool last = segment + 1 == plan_.segments;
    run_segment(segment, own_sums_, last ? Ending::finish_with_total : Ending::add_to_total);
  }
}

void BlockWorker::compute_segment(const Block& block, std::int64_t segment, float* partial) {
  block_ = block;
  depth_end_ = std::min(problem_.k, (segment + 1) * plan_.segment);
  run_segment(segment, partial, Ending::keep);
}

// Tiles take whole strips first: equal ones would leave each partly empty.
std::int64_t BlockWorker::next_strip(std::int64_t rows_left) const {
  return plan_.on_tiles ? std::min(rows_left, plan_.tallest_strip)
                        : strip_rows(rows_left, plan_.tallest_strip);
}

void BlockWorker::run_segment(std::int64_t segment, float* sums, Ending ending) {
  sums_ = sums;
  const std::int64_t begin = segment * plan_.segment;
  const std::int64_t end = std::min(problem_.k, begin + plan_.segment);
  std::int64_t k = begin;
  do {  // K = 0 is one chunk of no depth, whose sums are zero
    std::int64_t depth = std::min(plan_.chunk, end - k);
    if (k + depth == problem_.k && depth > plan_.last_chunk) depth -= plan_.last_chunk;
    strip_.accumulate = k != begin;
    strip_.depth = depth;
    run_chunk({k, depth, k + depth == end ? ending : Ending::keep});
    k += depth;
  } while (k < end);
}

void BlockWorker::run_chunk(const Chunk& chunk) {
  for (Range band{0, 0}; band.end < block_.rows;) {
    // Bands of one strip follow the strips' heights.
    const std::int64_t left = block_.rows - band.end;
    const bool one_strip = plan_.band_rows <= plan_.tallest_strip;
    band = {band.end, band.end + (one_strip ? next_strip(left) : std::min(plan_.band_rows, left))};
    stage_a(chunk, band);
    if (band.end < block_.rows) aim_at_next_band(chunk, band);
    for (std::int64_t column = 0; column < block_.columns; column += plan_.group_columns) {
      const Range group{column, std::min(block_.columns, column + plan_.group_columns)};
      if (band.begin == 0) {
        stage_b(chunk, group);
        if (plan_.prefetch && !plan_.streams_a) aim_at_next_weights(chunk, group);
      }
      run_group(chunk, band, group);
    }
  }
}

void BlockWorker::run_group(const Chunk& chunk, Range band, Range group) {
  const Range in_place{group.begin, first_staged_column(chunk, group)};
  const Range staged{in_place.end, group.end};
  const Weights source = source_weights(chunk.k, group.begin);
  const Panels room = staged_panels(chunk);
  const Weights panels{room.data, room.row_stride, room.panel_stride};
  for (std::int64_t row = band.begin; row < band.end;) {
    const std::int64_t rows = next_strip(band.end - row);
    strip_.rows = rows;
    strip_.a = band_a_ + (row - band.begin) * strip_.a_stride;
    if (in_place.size() > 0)
      run_strip(chunk, kernel_for(plan_.kernels, rows), source, row, in_place);
    if (staged.size() > 0)
      run_strip(chunk, kernel_for(plan_.staged_kernels, rows), panels, row, staged);
    end_segment(chunk.ending, row, rows, group);
    row += rows;
  }
}

void BlockWorker::run_strip(const Chunk& chunk, const Kernel& kernel, const Weights& weights,
                            std::int64_t row, Range columns) {
  strip_.b = weights;
  strip_.columns = columns.size();
  strip_.sums = sums_ + (plan_.keeps_all_sums ? row * plan_.sums_stride : 0) + columns.begin;
  strip_.y.data = nullptr;
  if (chunk.ending == Ending::finish && plan_.kernels_write_y) {
    strip_.y = problem_.y.from(block_.row + row, block_.column + columns.begin, block_.offsets.y);
    if (bias_ != nullptr) strip_.bias = reinterpret_cast<const float*>(bias_) + columns.begin;
  }
  kernel.run(strip_);
}

void BlockWorker::end_segment(Ending ending, std::int64_t row, std::int64_t rows, Range columns) {
  if (ending == Ending::keep || (ending == Ending::finish && plan_.kernels_write_y)) return;
  const std::int64_t offset = (plan_.keeps_all_sums ? row * plan_.sums_stride : 0) + columns.begin;
  Sums sums{sums_ + offset, plan_.sums_stride};
  if (ending != Ending::finish) {
    const Sums total{total_ + offset, plan_.sums_stride};
    isa_.add(total, sums, rows, columns.size());
    if (ending == Ending::add_to_total) return;
    sums = total;
  }
  finish_rows(
      problem_, isa_,
      {block_.offsets, block_.row + row, block_.column + columns.begin, rows, columns.size()},
      sums);
}

void BlockWorker::stage_a(const Chunk& chunk, Range band) {
  const std::int64_t row = block_.row + band.begin;
  const Matrix a = problem_.a.from(row, chunk.k, block_.offsets.a);
  const bool aligned = reinterpret_cast<std::uintptr_t>(a.data) % kCacheLine == 0;
  if (!plan_.stage_a || (plan_.aligned_a_stays && aligned)) {
    band_a_ = a.data;
    strip_.a_stride = a.row_stride;
    return;
  }
  band_a_ = staged_a_;
  strip_.a_stride = plan_.a_stride;
  copy_rows_of_a(problem_, isa_, plan_.in_pairs ? Type::bf16 : Type::f32, block_.offsets.a, row,
                 band.size(), chunk.k, chunk.depth, staged_a_, strip_.a_stride);
}

std::int64_t BlockWorker::first_staged_column(const Chunk& chunk, Range group) const {
  if (plan_.route == Route::staged) return group.begin;
  if (plan_.route == Route::dot || plan_.route == Route::packed) return group.end;
  const std::int64_t whole = core::round_down(group.end, kPanel);
  return whole == group.end || readable_depth(chunk, whole) == chunk.depth ? group.end : whole;
}

// In dense weights the rest of a ragged panel is the start of the next row. That belongs to the
// operand too, and only reaches lanes that are never stored. This is how many of the chunk's rows
// may be read so.
std::int64_t BlockWorker::readable_depth(const Chunk& chunk, std::int64_t column) const {
  const std::int64_t size = formats::size_of(problem_.b.type);
  if (problem_.b.row_stride != problem_.n * size) return 0;
  std::int64_t elements = problem_.k * problem_.n;  // from the start of this matrix
  const core::Batch& batch = problem_.batch;
  if (batch.rank() == 1 && batch.axis(0).strides.b == elements * size) {
    elements = elements * batch.count() - block_.offsets.b / size;
  }
  const std::int64_t room = elements - (chunk.k * problem_.n + block_.column + column + kPanel);
  if (room >= (chunk.depth - 1) * problem_.n) return chunk.depth;
  return room < 0 ? 0 : room / problem_.n + 1;
}

Panels BlockWorker::staged_panels(const Chunk& chunk) const {
  if (!plan_.in_pairs) return {staged_b_, kPanel * kFloat, kPanel * kFloat * chunk.depth};
  // A sweep kernel pairs the rows itself.
  const std::int64_t step = plan_.route == Route::swept ? kPanel * 2 : kPanel * 4;
  return {staged_b_, step, panel_depth(Type::bf16, chunk.depth) * kPanel * plan_.staged_size()};
}

void BlockWorker::stage_b(const Chunk& chunk, Range group) {
  const std::int64_t first = first_staged_column(chunk, group);
  const std::int64_t columns = group.end - first;
  if (columns == 0 || chunk.depth == 0) return;

  const Weights source = source_weights(chunk.k, first);
  if (source.data == staged_source_ && chunk.depth == staged_depth_ && columns == staged_columns_) {
    return;
  }
  staged_source_ = source.data;
  staged_depth_ = chunk.depth;
  staged_columns_ = columns;

  Panels to = staged_panels(chunk);
  if (problem_.b_is_packed) {
    widen_packed(source, chunk.depth, columns, to);
    return;
  }
  const Matrix from = problem_.b.from(chunk.k, block_.column + first, block_.offsets.b);
  if (plan_.in_pairs && plan_.route == Route::staged) {
    if (from.type != Type::bf16) return round_to_pairs(isa_, from, chunk.depth, columns, to);
    return isa_.copy_as_pairs(from, chunk.depth, columns, to);
  }
  const CopyToPanels copy = plan_.in_pairs ? isa_.copy : isa_.widen;
  // Whole vectors move several times faster than parts of them.
  const bool ragged_alone = columns < kPanel && from.rows_are_contiguous();
  const std::int64_t whole = ragged_alone ? readable_depth(chunk, first) : 0;
  if (whole > 0) copy(from, whole, kPanel, to);
  if (whole == chunk.depth) return;
  to.data += whole * to.row_stride;
  copy(from.from(whole, 0), chunk.depth - whole, columns, to);
}

void BlockWorker::widen_packed(const Weights& source, std::int64_t depth, std::int64_t columns,
                               const Panels& to) const {
  const Type type = problem_.b.type;
  for (std::int64_t panel = 0; panel * kPanel < columns; ++panel) {
    auto* from = const_cast<std::byte*>(source.data) + panel * source.group_stride;
    std::byte* target = to.data + panel * to.panel_stride;
    if (type == Type::bf16) {
      isa_.widen_pairs(from, depth, reinterpret_cast<float*>(target));
    } else {  // a chunk of the panel is one contiguous row
      isa_.widen({from, type, 0, formats::size_of(type)}, 1, depth * kPanel,
                 {target, 0, to.row_stride});
    }
  }
}

Weights BlockWorker::source_weights(std::int64_t k, std::int64_t column) const {
  const Matrix& b = problem_.b;
  column += block_.column;
  if (problem_.b_is_packed) {
    return {b.data + (block_.offsets.b + packed_offset(b.type, problem_.k, k, column)),
            packed_step(b.type), packed_offset(b.type, problem_.k, 0, kPanel)};
  }
  return {b.from(k, column, block_.offsets.b).data, b.row_stride,
          b.column_stride * (plan_.route == Route::dot ? 1 : kPanel)};
}

void BlockWorker::aim_at_next_weights(const Chunk& chunk, Range group) {
  // Rows of [K, N] are fetched across the whole block, since memory serves long runs best.
  std::int64_t width = plan_.group_columns;
  if (problem_.b.rows_are_contiguous()) {
    if (group.begin != 0) return;
    group.end = width = block_.columns;
  }
  const bool same_chunk = group.end < block_.columns;
  std::int64_t k = same_chunk ? chunk.k : chunk.k + chunk.depth;
  std::int64_t column = same_chunk ? group.end : 0;
  std::int64_t columns = std::min(width, block_.columns - column);
  // Such blocks may be short, and a worker's next one is nearly always the neighbour.
  if (k == depth_end_ && plan_.in_streams && !plan_.split_k) {
    k = 0;
    column = block_.columns;
    columns = std::min(width, problem_.n - block_.column - column);
  }
  const std::int64_t depth = std::min(plan_.chunk, depth_end_ - k);
  strip_.next_b = {};
  if (depth <= 0 || columns <= 0) return;

  const Matrix& b = problem_.b;
  const std::int64_t size = formats::size_of(b.type);
  const Weights next = source_weights(k, column);
  Runs runs{};
  if (problem_.b_is_packed) {
    runs = {next.data, ceil_div(columns, kPanel), depth * kPanel * size, next.group_stride};
  } else if (b.rows_are_contiguous()) {
    runs = {next.data, depth, columns * size, b.row_stride};
  } else if (b.columns_are_contiguous()) {
    runs = {next.data, columns, depth * size, b.column_stride};
  } else {
    return;
  }
  const Kernel& kernel = kernel_for(plan_.kernels, next_strip(block_.rows));
  const std::int64_t strips = ceil_div(block_.rows, plan_.tallest_strip);
  const std::int64_t steps = std::max<std::int64_t>(chunk.depth / kernel.depth_step, 1);
  const std::int64_t tiles = strips * ceil_div(group.size(), kernel.columns);
  const bool takes_turns = plan_.in_streams && !plan_.on_tiles;  // tiles make their own streams
  strip_.next_b = (takes_turns ? walk_in_streams : paced_walk)(runs, kernel, tiles, steps);
}

void BlockWorker::aim_at_next_band(const Chunk& chunk, Range band) {
  const Matrix a = problem_.a.from(block_.row + band.end, chunk.k, block_.offsets.a);
  if (!a.rows_are_contiguous() || problem_.row_map != nullptr) return;
  const std::int64_t rows = std::min(plan_.band_rows, block_.rows - band.end);
  const Runs runs{a.data, rows, chunk.depth * a.column_stride, a.row_stride};
  if (!plan_.streams_a || !plan_.prefetch) {
    strip_.next_a = walk(runs, kCacheLine);
    return;
  }
  // A streaming A comes from memory as weights do, so it gets their quicker walk.
  const Kernel& kernel = plan_.kernels[0];
  strip_.next_b = paced_walk(runs, kernel, ceil_div(block_.columns, kernel.columns),
                             ceil_div(chunk.depth, kernel.depth_step));
}

}  // namespace tilemul::cpu
