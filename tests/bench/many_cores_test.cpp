// The suites' cases, planned for machines of up to 64 cores, which need not be this one.
//
// Plans are judged by counting multiplications and elements, and never by the planner's own costs.
#include <fmt/core.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <functional>
#include <optional>
#include <queue>
#include <string>
#include <utility>
#include <vector>

#include "bench/workloads/workload.hpp"
#include "core/call.hpp"
#include "cpu/backend.hpp"
#include "cpu/block.hpp"
#include "cpu/instruction_sets.hpp"
#include "cpu/packing.hpp"
#include "cpu/quantized/plan.hpp"
#include "cpu/work_queue.hpp"

namespace tilemul::bench {
namespace {

using core::ceil_div;
using core::Problem;
using core::round_up;

constexpr std::array kThreadCounts{2,  3,  4,  5,  6,  7,  8,  11, 12, 16,
                                   23, 24, 31, 32, 40, 48, 57, 63, 64};
constexpr std::array<cpu::Caches, 3> kCaches{{{32 << 10, 256 << 10, 8 << 20},
                                              {32 << 10, 1 << 20, 32 << 20},
                                              {48 << 10, 2 << 20, 100 << 20}}};

// Balance and frugality pull against each other, so one plan may miss the best of either by much
// more than plans may on the whole.
struct Bounds {
  double any;
  double mean;
};
constexpr Bounds kDelay{.any = 1.4, .mean = 1.03};
constexpr Bounds kRepacking{.any = 2, .mean = 1.1};
// For quantised weights, rows are cut until each thread has four items, and each cut decodes the
// weights again.
constexpr Bounds kRedecoding{.any = 4, .mean = 1.1};

tilemul_view view_of(const Tensor& tensor) {
  tilemul_view view{};
  view.dtype = static_cast<tilemul_dtype>(tensor.type);
  view.rank = static_cast<std::int32_t>(tensor.shape.size());
  view.shape = tensor.shape.data();
  view.strides = tensor.strides.empty() ? nullptr : tensor.strides.data();
  return view;
}

// As the backend would plan it. MXFP4 that is not packed is taken in the standard layout.
Problem problem_of(const Case& entry, bool packed, const cpu::Machine& machine) {
  const tilemul_view a = view_of(entry.a);
  const tilemul_view y = view_of(entry.y);
  tilemul_view b = view_of(entry.b);
  const Tensor blocks{Type::f32, {entry.b.shape.front(), entry.b.shape.back() / 32}};
  tilemul_view scales = view_of(blocks);
  if (entry.b.is_quantized()) b.dtype = entry.b.format->dtype;
  if (is_mxfp4(entry.b.format)) {
    scales.dtype = TILEMUL_E8M0;
    b.layout_data = &scales;
  }
  tilemul_matmul_options options = TILEMUL_MATMUL_OPTIONS_INIT;
  options.trans_a = entry.a.trans ? 1 : 0;
  options.trans_batch_a = entry.a.trans_batch ? 1 : 0;
  options.quantize_a = static_cast<tilemul_quantize_a>(entry.quantize_a);
  tilemul_pack_options flags = TILEMUL_PACK_OPTIONS_INIT;
  flags.trans_b = entry.b.trans ? 1 : 0;
  flags.trans_batch_b = entry.b.trans_batch ? 1 : 0;

  std::optional<core::Packed> weights;
  if (packed) {
    weights.emplace(core::make_weights({}, &b, flags),
                    cpu::packed_layout(b.dtype, geometry_of(entry).k, geometry_of(entry).n),
                    nullptr, nullptr);
    b = weights->view();
  } else {
    options.trans_b = flags.trans_b;
    options.trans_batch_b = flags.trans_batch_b;
  }
  Problem problem = core::make_problem({}, &a, &b, &y, options, core::Addresses::ignored);
  if (!problem.quantized) cpu::orient(problem, machine);
  return problem;
}

// How a product is cut into items and who takes them, whichever kind its weights are.
struct Sharing {
  std::int64_t rows;  // these three of an item that is not at an edge
  std::int64_t columns;
  std::int64_t depth;
  std::int64_t matrices_per_item = 1;
  int workers = 1;
};

// What any plan of a product is bound by.
struct Limits {
  Sharing smallest;    // a tile of the kernels, by a segment of K
  Sharing largest;     // the blocks of one thread, which fit the caches
  bool keeps_weights;  // K is one chunk, so a worker's next block of rows needs no new weights
  int lanes;
  bool packs_a;
  bool packs_b;
  int speedup = 1;  // of tile registers over vectors
};

struct Planned {
  Sharing sharing;
  Limits limits;
  std::int64_t items;
};

Planned plan_floats(const Problem& problem, const cpu::Machine& machine, int threads) {
  const cpu::Plan plan = cpu::make_plan(problem, machine, threads);
  const cpu::Plan alone = cpu::make_plan(problem, machine, 1);
  const cpu::Kernel& kernel = cpu::kernel_for(plan.kernels, problem.m);
  return {{plan.block_rows, plan.block_columns, plan.split_k ? plan.segment : problem.k,
           plan.matrices_per_item, plan.workers},
          {{kernel.rows, round_up(kernel.columns, cpu::kPanel), plan.segment},
           {alone.block_rows, alone.block_columns, problem.k},
           problem.k <= plan.chunk,
           machine.isa->lanes,
           alone.stage_a,
           plan.route == cpu::Route::staged,
           plan.on_tiles ? machine.isa->pairs->speedup : 1},
          plan.items};
}

Planned plan_quantized(const Problem& problem, const cpu::Machine& machine, int threads) {
  const cpu::quantized::Plan plan = cpu::quantized::make_plan(problem, machine, threads);
  // Its weights are decoded a group at a time, which only many rows repay doing twice.
  constexpr std::int64_t kRowsOfAGroup = 48;
  return {{plan.block_rows, plan.block_columns, problem.k, 1, plan.workers},
          {{kRowsOfAGroup, plan.group_columns, problem.k},
           {cpu::quantized::make_plan(problem, machine, 1).block_rows, problem.n, problem.k},
           false,
           machine.isa->lanes,
           true,
           true},
          plan.items * ceil_div(problem.m, plan.band_rows)};
}

double volume(std::int64_t x, std::int64_t y, std::int64_t z) {
  return static_cast<double>(x) * static_cast<double>(y) * static_cast<double>(z);
}

double multiplications(const Problem& problem) {
  return volume(problem.batch.count() * problem.m, problem.n, problem.k);
}

double item_size(const Problem& problem, const Sharing& sharing) {
  return volume(std::min(sharing.rows, problem.m) * sharing.matrices_per_item,
                std::min(sharing.columns, problem.n), std::min(sharing.depth, problem.k));
}

// The multiplications of each item, in the queue's order.
std::vector<double> items_of(const Problem& problem, const Sharing& sharing) {
  cpu::Plan grid;
  grid.block_rows = sharing.rows;
  grid.block_columns = sharing.columns;
  grid.row_blocks = ceil_div(problem.m, sharing.rows);
  grid.column_blocks = ceil_div(problem.n, sharing.columns);
  const std::int64_t blocks = problem.batch.count() * grid.row_blocks * grid.column_blocks;
  std::vector<double> items;
  for (std::int64_t k = 0; k < problem.k; k += sharing.depth) {
    for (std::int64_t index = 0; index < blocks; ++index) {
      if (index % sharing.matrices_per_item == 0) items.push_back(0);
      const cpu::Block block = cpu::block_at(problem, grid, index);
      items.back() += volume(block.rows, block.columns, std::min(sharing.depth, problem.k - k));
    }
  }
  return items;
}

// When the workers have drained the real queue, in the time of one multiplication. The first
// worker takes `handicap` times as long as the others.
double finishing_time(const std::vector<double>& items, int workers, double handicap = 1) {
  const core::Buffer memory(workers * core::kCacheLine);
  const cpu::WorkQueue queue(std::ssize(items), workers, memory.data());
  std::vector<std::int64_t> progress(workers);
  using Turn = std::pair<double, int>;  // when a worker is free, and which
  std::priority_queue<Turn, std::vector<Turn>, std::greater<>> turns;
  for (int worker = 0; worker < workers; ++worker) turns.emplace(0, worker);
  double end = 0;
  while (!turns.empty()) {
    const auto [time, worker] = turns.top();
    turns.pop();
    end = time;
    if (const auto item = queue.take(worker, progress[worker])) {
      turns.emplace(time + items[*item] * (worker == 0 ? handicap : 1), worker);
    }
  }
  return end;
}

// A product can use a thread for each 2^20 multiplications or 2^18 weights: either takes ten
// microseconds or more on any core, which is several times what it costs to hand them over. Tiles
// need more multiplications for that.
int usable_threads(const Problem& problem, const Limits& limits, int threads) {
  const double by_weights = volume(problem.batch.count(), problem.n, problem.k) / (1 << 18);
  const double by_work = multiplications(problem) / limits.speedup / (1 << 20);
  return static_cast<int>(std::clamp<double>(std::max(by_weights, by_work), 1, threads));
}

// Beside equal shares for all usable threads, which may each be one tile over.
double delay(const Problem& problem, const Sharing& sharing, const Limits& limits, int threads) {
  const double fair = multiplications(problem) / usable_threads(problem, limits, threads);
  return finishing_time(items_of(problem, sharing), sharing.workers) /
         (fair + item_size(problem, limits.smallest));
}

// Each block packs its own rows of A and columns of B, or reads them in place, which counts half.
// If K is split, each segment's sums are written and read back.
double elements_moved(const Problem& problem, const Sharing& sharing, const Limits& limits) {
  const std::int64_t column_blocks = ceil_div(problem.n, sharing.columns);
  const std::int64_t segments = ceil_div(problem.k, sharing.depth);
  const std::int64_t a_copies =
      problem.quantized ? 1 : column_blocks;  // there it is prepared beforehand
  std::int64_t b_copies = ceil_div(problem.m, sharing.rows);
  if (limits.keeps_weights) {
    b_copies = std::min(b_copies, ceil_div(sharing.workers, column_blocks * problem.batch.count()));
  }
  return static_cast<double>(problem.batch.count()) *
         (volume(problem.m, problem.k, a_copies) * (limits.packs_a ? 1 : 0.5) +
          volume(problem.n, problem.k, b_copies) * (limits.packs_b ? 1 : 0.5) +
          (segments > 1 ? volume(problem.m, problem.n, 2 * segments) : 0));
}

// The sizes, in whole tiles, that cut a side into a different number of blocks. Largest first.
std::vector<std::int64_t> block_sizes(std::int64_t length, std::int64_t tile, std::int64_t most) {
  std::vector<std::int64_t> sizes{most};
  while (sizes.back() > tile) {
    const std::int64_t equal = round_up(ceil_div(length, ceil_div(length, sizes.back()) + 1), tile);
    sizes.push_back(std::min(equal, round_up(sizes.back(), tile) - tile));
  }
  return sizes;
}

// Beside the most frugal of all grids that fit the caches and finish as soon on as many workers,
// and at most a tenth later when one of those is slow.
double repacking(const Problem& problem, const Sharing& sharing, const Limits& limits) {
  const auto times = [&](const Sharing& any) {
    const std::vector<double> items = items_of(problem, any);
    return std::pair(finishing_time(items, any.workers), finishing_time(items, any.workers, 1.25));
  };
  const auto [even, uneven] = times(sharing);
  const auto heights = block_sizes(problem.m, limits.smallest.rows, limits.largest.rows);
  const auto widths = block_sizes(problem.n, limits.smallest.columns, limits.largest.columns);
  const double moved = elements_moved(problem, sharing, limits);
  double least = moved;
  for (const std::int64_t depth : {problem.k, limits.smallest.depth}) {
    for (const std::int64_t rows : heights) {
      for (const std::int64_t columns : widths) {
        const Sharing rival{rows, columns, depth, 1, sharing.workers};
        const double rival_moved = elements_moved(problem, rival, limits);
        if (rival_moved >= least || item_size(problem, rival) > even) continue;
        const auto [rival_even, rival_uneven] = times(rival);
        if (rival_even <= even && rival_uneven <= 1.1 * uneven) least = rival_moved;
      }
    }
  }
  // One element for 32 vector multiplications is lost among them.
  return (moved - multiplications(problem) / (32.0 * limits.lanes * limits.speedup)) / least;
}

std::string describe(const Problem& problem, const cpu::Machine& machine, int threads) {
  return fmt::format(
      "{}{} threads, L2 of {} KB\n{}", problem.b_is_packed ? "packed, " : "", threads,
      machine.caches.l2 >> 10,
      problem.quantized
          ? explain(problem, machine, cpu::quantized::make_plan(problem, machine, threads))
          : explain(problem, machine, cpu::make_plan(problem, machine, threads)));
}

std::vector<cpu::Machine> machines() {
  std::vector<cpu::Machine> list;
  for (const cpu::InstructionSet* isa : cpu::built_instruction_sets()) {
    for (const cpu::Caches& caches : kCaches) list.emplace_back(*isa, caches);
  }
  return list;
}

// Bounds ratio(problem, planned, threads) over every case, machine and thread count.
template <class Ratio>
void expect_within(Bounds bounds, const std::string& suite, const Ratio& ratio) {
  const Workload workload = load_workload(suite);
  double sum = 0;
  int count = 0;
  for (const cpu::Machine& machine : machines()) {
    for (const Case& entry : workload.cases) {
      for (const bool packed : {false, true}) {
        const Problem problem = problem_of(entry, packed, machine);
        for (const int threads : kThreadCounts) {
          const Planned planned =
              (problem.quantized ? plan_quantized : plan_floats)(problem, machine, threads);
          const double value = ratio(problem, planned, threads);
          EXPECT_LE(value, bounds.any) << entry.name << ", " << describe(problem, machine, threads);
          sum += std::max(value, 1.0);
          ++count;
        }
      }
    }
  }
  EXPECT_LE(sum / count, bounds.mean);
}

class ManyCores : public ::testing::TestWithParam<std::string> {};

TEST_P(ManyCores, AllUsableThreadsGetEqualWork) {
  expect_within(kDelay, GetParam(),
                [](const Problem& problem, const Planned& planned, int threads) {
                  EXPECT_EQ(std::ssize(items_of(problem, planned.sharing)), planned.items);
                  EXPECT_LE(planned.sharing.workers, threads);
                  return delay(problem, planned.sharing, planned.limits, threads);
                });
}

TEST_P(ManyCores, NoOperandIsPackedMoreOftenThanNeeded) {
  expect_within(GetParam() == "mxfp4" || GetParam() == "gguf" ? kRedecoding : kRepacking,
                GetParam(), [](const Problem& problem, const Planned& planned, int /*threads*/) {
                  return repacking(problem, planned.sharing, planned.limits);
                });
}

INSTANTIATE_TEST_SUITE_P(Suites, ManyCores, ::testing::ValuesIn(suite_names()),
                         [](const auto& suite) { return suite.param; });

// The measures themselves, on ways to share a cube of 1024 among 16 threads.
class ManyCoresMeasure : public ::testing::Test {
 protected:
  static constexpr std::int64_t kSide = 1024;
  static constexpr Limits kLimits{{4, 16, kSide / 64}, {kSide, kSide, kSide}, false, 8, true, true};

  ManyCoresMeasure() { cube_.m = cube_.n = cube_.k = kSide; }

  double delay_of(std::int64_t rows, std::int64_t columns, int workers = 16) const {
    return delay(cube_, {rows, columns, kSide, 1, workers}, kLimits, 16);
  }
  double repacking_of(std::int64_t rows, std::int64_t columns, std::int64_t depth = kSide) const {
    return repacking(cube_, {rows, columns, depth, 1, 16}, kLimits);
  }

 private:
  Problem cube_;
};

TEST_F(ManyCoresMeasure, DelayFindsEachKindOfImbalance) {
  EXPECT_LE(delay_of(256, 256), 1);
  EXPECT_GT(delay_of(256, 256, 8), kDelay.any) << "idle threads";
  EXPECT_GT(delay_of(512, 256), kDelay.any) << "too few items";
  EXPECT_GT(delay_of(336, 336), kDelay.any) << "an item each, but those at the edges are slivers";
  EXPECT_GT(delay_of(344, 176), kDelay.any) << "a second round for two items";
}

TEST_F(ManyCoresMeasure, RepackingFindsEachKindOfWaste) {
  EXPECT_LE(repacking_of(256, 256), 1);
  EXPECT_GT(repacking_of(16, kSide), kRepacking.any) << "B for every few rows";
  EXPECT_GT(repacking_of(kSide, 16), kRepacking.any) << "A for every few columns";
  EXPECT_GT(repacking_of(16, 16), kRepacking.any) << "small blocks";
  EXPECT_GT(repacking_of(kSide, kSide, kSide / 64), kRepacking.any) << "K split for a large result";
}

}  // namespace
}  // namespace tilemul::bench
