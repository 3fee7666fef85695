// Plans for described machines, which need not be this one.
#include "cpu/plan.hpp"

#include <gtest/gtest.h>

#include <cmath>
#include <random>
#include <tuple>
#include <vector>

#include "core/failure.hpp"
#include "core/integers.hpp"
#include "cpu/backend.hpp"
#include "cpu/instruction_sets.hpp"
#include "cpu/packing.hpp"
#include "cpu/quantized/plan.hpp"
#include "cpu/route.hpp"
#include "formats/list.hpp"

namespace tilemul::test {
namespace {

using core::Problem;
using core::Type;
using cpu::Plan;
using cpu::Route;

enum class Layout { kn, nk, packed };

Problem product(std::int64_t m, std::int64_t n, std::int64_t k, Type type, Layout layout,
                std::int64_t batch = 1) {
  const std::int64_t size = formats::size_of(type);
  Problem problem;
  problem.m = m;
  problem.n = n;
  problem.k = k;
  problem.a = {nullptr, type, k * size, size};
  problem.y = {nullptr, type, n * size, size};
  problem.b = {nullptr, type, 0, 0};
  if (layout == Layout::kn) problem.b = {nullptr, type, n * size, size};
  if (layout == Layout::nk) problem.b = {nullptr, type, size, k * size};
  problem.b_is_packed = layout == Layout::packed;
  problem.batch.append({batch, {m * k * size, n * k * size, m * n * size, 0, 0, 0}});
  return problem;
}

// The same product on quantised weights, with K rounded up to whole blocks. Format 0 is MXFP4.
Problem with_format(Problem problem, core::QuantizeA mode, std::size_t index = 0) {
  const formats::Descriptor& format = formats::kFormats[index % formats::kFormats.size()];
  problem.k = (problem.k / format.block + 1) * format.block;
  problem.quantized = formats::QuantizedMatrix{};
  problem.quantized->format = &format;
  problem.quantized->grouping.group = format.group;
  const bool has_scales = format.has_more_layouts || format.has_side_arrays();
  problem.quantized->layout = has_scales ? formats::Layout::standard : formats::Layout::gguf;
  if (problem.b_is_packed) problem.quantized->layout = formats::Layout::packed;
  problem.quantize_a =
      format.is_integer || mode != core::QuantizeA::int8 ? mode : core::QuantizeA::none;
  return problem;
}

constexpr std::array kPlanModes{core::QuantizeA::none, core::QuantizeA::int8,
                                core::QuantizeA::automatic};

// The share of the cores' time that is not spent waiting for the last round of items.
double busy_share(std::int64_t items, int cores) {
  return static_cast<double>(items) / static_cast<double>(core::round_up(items, cores));
}

// Planning runs no kernel, so any instruction set of the build can be described.
std::vector<cpu::Machine> machines() {
  std::vector<cpu::Machine> list;
  for (const cpu::InstructionSet* isa : cpu::built_instruction_sets()) {
    list.emplace_back(*isa, cpu::Caches{16 << 10, 128 << 10, 0});
    list.emplace_back(*isa, cpu::Caches{32 << 10, 512 << 10, 32 << 20});
    list.emplace_back(*isa, cpu::Caches{48 << 10, 2 << 20, 100 << 20});
    list.emplace_back(*isa, cpu::Caches{128 << 10, 16 << 20, 0});
  }
  return list;
}

template <class Check>
void for_random_problems(const Check& check) {
  std::mt19937_64 random(7);
  const auto size_up_to = [&](double bits) {
    return std::llround(std::exp2(std::uniform_real_distribution<double>(0, bits)(random)));
  };
  for (const cpu::Machine& machine : machines()) {
    for (int trial = 0; trial < 400 && !::testing::Test::HasFailure(); ++trial) {
      const std::int64_t m = size_up_to(14);
      const std::int64_t n = size_up_to(17);
      const std::int64_t k = size_up_to(22) - 1;
      const auto type = static_cast<Type>(random() % 3);
      const auto layout = static_cast<Layout>(random() % 3);
      const Problem problem = product(m, n, k, type, layout, trial % 3 == 0 ? size_up_to(10) : 1);
      SCOPED_TRACE(cpu::explain(problem, machine, make_plan(problem, machine, 1)));
      check(problem, machine);
    }
  }
}

// All that fixes a result's bits.
auto arithmetic(const Plan& plan) {
  return std::tuple(plan.kernels[0].family, plan.in_pairs, plan.chunk, plan.segment,
                    plan.last_chunk);
}

TEST(Plan, ArithmeticDoesNotDependOnThreads) {
  for_random_problems([](const Problem& problem, const cpu::Machine& machine) {
    for (const int threads : {2, 3, 64, 1024}) {
      EXPECT_EQ(arithmetic(make_plan(problem, machine, threads)),
                arithmetic(make_plan(problem, machine, 1)));
    }
  });
}

// A thread's share of the caches follows the number of threads.
TEST(Plan, ArithmeticDoesNotDependOnCaches) {
  for_random_problems([](const Problem& problem, const cpu::Machine& machine) {
    const cpu::Machine other(*machine.isa, {24 << 10, 640 << 10, 30 << 20});
    EXPECT_EQ(better_transposed(problem, other), better_transposed(problem, machine));
    EXPECT_EQ(arithmetic(make_plan(problem, other, 2)), arithmetic(make_plan(problem, machine, 2)));
  });
}

TEST(Plan, FollowsTheCachesThatItsThreadsWillHave) {
  const std::array<cpu::CacheTier, 2> tiers{
      {{1, {48 << 10, 2 << 20, 100 << 20}}, {5, {24 << 10, 1 << 20, 100 << 20}}}};
  for (const cpu::InstructionSet* isa : cpu::built_instruction_sets()) {
    const cpu::Backend backend(cpu::Choice{isa}, tiers);
    Problem problem = product(512, 16384, 4096, Type::f32, Layout::packed);
    const auto plan_for = [&](int threads, const cpu::CacheTier& tier) {
      const cpu::Machine machine(*isa, tier.caches);
      return explain(problem, machine, make_plan(problem, machine, threads));
    };
    EXPECT_EQ(backend.explain(problem, {.threads = 4}), plan_for(4, tiers[0]));
    EXPECT_EQ(backend.explain(problem, {.threads = 5}), plan_for(5, tiers[1]));
    EXPECT_NE(plan_for(5, tiers[0]), plan_for(5, tiers[1]));
  }
}

TEST(Plan, PackedArithmeticDependsOnDepthAlone) {
  for_random_problems([](const Problem& problem, const cpu::Machine& machine) {
    const Problem many =
        product(problem.m, problem.n, problem.k, problem.b.type, Layout::packed, 3);
    const Problem one = product(1, 16, problem.k, problem.b.type, Layout::packed);
    EXPECT_EQ(arithmetic(make_plan(many, machine, 8)), arithmetic(make_plan(one, machine, 1)));
  });
}

TEST(Plan, GroupsEndBetweenVectorsAndDotTiles) {
  for_random_problems([](const Problem& problem, const cpu::Machine& machine) {
    const Plan plan = make_plan(problem, machine, 2);
    if (plan.group_columns == plan.block_columns) return;
    EXPECT_EQ(plan.group_columns % (plan.route == Route::dot ? machine.isa->lanes : cpu::kPanel),
              0);
    if (plan.route != Route::dot) return;
    for (const cpu::Kernel& kernel : plan.kernels)
      EXPECT_EQ(plan.group_columns % kernel.columns, 0);
  });
}

TEST(Plan, ScratchIsAtMost16MbAThread) {
  for_random_problems([](const Problem& problem, const cpu::Machine& machine) {
    for (const int threads : {1, 2, 64}) {
      const Plan plan = make_plan(problem, machine, threads);
      EXPECT_LE(plan.workers, threads);
      EXPECT_LE(plan.scratch_bytes(), 16'000'000L * plan.workers) << threads << " threads";
    }
  });
}

TEST(Plan, EachRegimeHasItsRoute) {
  for (const cpu::Machine& machine : machines()) {
    const auto route = [&](std::int64_t m, std::int64_t n, std::int64_t k, Layout layout) {
      return make_plan(product(m, n, k, Type::f16, layout), machine, 2).route;
    };
    EXPECT_EQ(route(500, 3000, 3000, Layout::kn), Route::staged);
    EXPECT_EQ(route(500, 3000, 3000, Layout::packed),
              machine.tuning().routes.widens_for_free ? Route::packed : Route::staged);
    EXPECT_EQ(route(32, 3000, 32, Layout::nk), Route::staged);
    for (const int m : {1, 7, 32}) {
      EXPECT_EQ(route(m, 3000, 3000, Layout::kn), Route::swept);
      EXPECT_EQ(route(m, 100, 3000, Layout::kn), Route::streamed);
      EXPECT_EQ(route(m, 3000, 3000, Layout::nk), Route::dot);
      EXPECT_EQ(route(m, 3000, 3000, Layout::packed), Route::packed);
    }
  }
}

TEST(Plan, TilesTakeAllPackedBf16AndWhateverElseRepaysThem) {
  for (const cpu::Machine& machine : machines()) {
    const bool has_tiles = std::string_view(machine.isa->name) == "amx";
    const auto plan = [&](std::int64_t m, std::int64_t n, std::int64_t k, Layout layout) {
      return make_plan(product(m, n, k, Type::bf16, layout), machine, 2);
    };
    EXPECT_EQ(plan(1, 1, 1, Layout::packed).on_tiles, has_tiles);
    EXPECT_EQ(plan(9, 3000, 3000, Layout::nk).on_tiles, has_tiles);
    EXPECT_EQ(plan(8, 3000, 3000, Layout::nk).route, Route::dot);
    EXPECT_EQ(plan(8, 3000, 3000, Layout::kn).route, Route::swept);
    EXPECT_FALSE(plan(16, 16, 16, Layout::kn).on_tiles);
    EXPECT_FALSE(plan(3000, 3000, 8, Layout::kn).on_tiles);
    if (!has_tiles) continue;
    const Plan large = plan(3000, 3000, 3000, Layout::kn);
    EXPECT_EQ(large.chunk % large.kernels[0].depth_step, 0) << "only the end of K is padded";
    EXPECT_LE(large.scratch.size, machine.caches.l2);
    EXPECT_EQ(plan(64, 64, 128, Layout::packed).workers, 1);
  }
}

#if defined(__x86_64__)
// How many lines of the chunk that a block reads again and again fall into the fullest set of an
// L2, where huge pages keep the addresses as they are.
std::int64_t fullest_set(const Problem& problem, const Plan& plan, std::int64_t way_bytes) {
  const Type type = problem.b.type;
  std::vector<std::int64_t> sets(way_bytes / 64);
  for (std::int64_t column = 0; column < plan.block_columns; column += cpu::kPanel) {
    const std::int64_t end = cpu::packed_offset(type, problem.k, plan.chunk, column);
    for (std::int64_t at = cpu::packed_offset(type, problem.k, 0, column); at < end; at += 64) {
      ++sets[at % way_bytes / 64];
    }
  }
  return std::ranges::max(sets);
}

cpu::Machine described(std::string_view isa, std::int64_t l2) {
  const auto all = cpu::built_instruction_sets();
  return {**std::ranges::find(all, isa, &cpu::InstructionSet::name), {48 << 10, l2, 100 << 20}};
}

TEST(Plan, PackedPanelsLeaveRoomInEachSetOfL2) {
  constexpr std::int64_t kWays = 16;
  for (const auto& [machine, type] : {std::pair{described("amx", 2 << 20), Type::f32},
                                      {described("amx", 2 << 20), Type::bf16},
                                      {described("avx512", 1 << 20), Type::f32},
                                      {described("avx2", 2 << 20), Type::f32}}) {
    for (std::int64_t multiple = 1024; multiple <= 16384; multiple += 1024) {
      for (const std::int64_t k : {multiple - 2, multiple, multiple + 2}) {
        const Problem problem = product(512, 16384, k, type, Layout::packed);
        const Plan plan = make_plan(problem, machine, 1);
        EXPECT_LE(fullest_set(problem, plan, machine.caches.l2 / kWays), kWays - 3)
            << explain(problem, machine, plan);
      }
    }
  }
}

std::string outline(Problem problem, const cpu::Machine& machine) {
  const bool transposed = better_transposed(problem, machine);
  cpu::orient(problem, machine);
  const Plan plan = make_plan(problem, machine, 2);
  std::string a;
  if (plan.stage_a) a = plan.aligned_a_stays ? ", aligned A stays" : ", A staged";
  return core::concat(transposed ? "transposed, " : "", plan.on_tiles ? "tiles" : "vectors",
                      plan.streams_a ? ", A streams" : "", ", chunks of ", plan.chunk,
                      ", blocks of ", plan.block_rows, "x", plan.block_columns, a,
                      plan.prefetch ? ", prefetched" : "");
}

// These plans come from timings on that CPU, and those of few packed rows from its successor.
// Change one only with such a CPU to time it on.
TEST(Plan, OnSapphireRapidsIsAsMeasured) {
  const std::vector<std::pair<Problem, std::string>> measured{
      {product(1, 4096, 4096, Type::bf16, Layout::nk),
       "vectors, chunks of 4096, blocks of 1x256, A staged"},
      {product(1, 14336, 1024, Type::bf16, Layout::nk),
       "vectors, chunks of 1024, blocks of 1x896, A staged"},
      {product(2, 4096, 4096, Type::bf16, Layout::nk),
       "transposed, tiles, A streams, chunks of 4096, blocks of 512x2"},
      {product(16, 4096, 4096, Type::bf16, Layout::nk),
       "transposed, tiles, A streams, chunks of 4096, blocks of 512x16"},
      {product(16, 4096, 2048, Type::bf16, Layout::nk),
       "transposed, tiles, A streams, chunks of 2048, blocks of 512x16, prefetched"},
      {product(128, 4096, 4096, Type::bf16, Layout::nk),
       "transposed, tiles, A streams, chunks of 2048, blocks of 512x128"},
      {product(129, 4096, 4096, Type::bf16, Layout::nk),
       "tiles, chunks of 512, blocks of 129x352, A staged, prefetched"},
      {product(512, 4096, 4096, Type::bf16, Layout::nk),
       "tiles, chunks of 512, blocks of 512x352, A staged, prefetched"},
      {product(512, 4096, 4608, Type::bf16, Layout::nk),
       "tiles, chunks of 512, blocks of 512x352, aligned A stays, prefetched"},
      {product(32, 4096, 4096, Type::bf16, Layout::kn),
       "tiles, chunks of 512, blocks of 32x384, A staged, prefetched"},
      {product(4096, 32, 4096, Type::bf16, Layout::kn),
       "tiles, A streams, chunks of 4096, blocks of 512x32"},
      {product(512, 4096, 4608, Type::bf16, Layout::packed),
       "tiles, chunks of 480, blocks of 512x352, aligned A stays, prefetched"},
      {product(1, 14336, 4608, Type::bf16, Layout::packed),
       "tiles, chunks of 480, blocks of 1x64, prefetched"},
      {product(4, 4096, 8192, Type::f32, Layout::packed),
       "vectors, chunks of 512, blocks of 4x64, prefetched"},
      {product(5, 4096, 8192, Type::f32, Layout::packed),
       "vectors, chunks of 512, blocks of 5x64, prefetched"},
      {product(4, 4096, 4096, Type::f16, Layout::nk),
       "vectors, chunks of 4096, blocks of 4x512, A staged"},
      {product(512, 4096, 4608, Type::f32, Layout::packed),
       "vectors, chunks of 464, blocks of 512x512"},
  };
  for (const auto& [problem, expected] : measured) {
    EXPECT_EQ(outline(problem, described("amx", 2 << 20)), expected)
        << problem.m << "x" << problem.n << "x" << problem.k;
  }
}

TEST(Plan, Avx2ReadsAPackedLayerInAFewLongStreamsWhileRowsAreFew) {
  const auto plan = [](std::int64_t m, Type type) {
    return make_plan(product(m, 4096, 8192, type, Layout::packed), described("avx2", 512 << 10), 2);
  };
  for (const auto& [type, most] : {std::pair{Type::f32, 8}, {Type::bf16, 4}}) {
    EXPECT_TRUE(plan(most, type).in_streams);
    EXPECT_EQ(plan(most, type).block_columns, 64);
    EXPECT_FALSE(plan(most + 1, type).in_streams);
  }
}

TEST(Plan, TilesDoSoForOneStripWhileAStaysInL2) {
  const auto in_streams = [](std::int64_t m, std::int64_t k) {
    const Problem problem = product(m, 4096, k, Type::bf16, Layout::packed);
    return make_plan(problem, described("amx", 2 << 20), 2).in_streams;
  };
  EXPECT_TRUE(in_streams(1, 512));
  EXPECT_TRUE(in_streams(32, 4096));
  EXPECT_FALSE(in_streams(33, 4096));
  EXPECT_FALSE(in_streams(32, 14336));
  EXPECT_FALSE(in_streams(1, 64));
}
#endif

TEST(Plan, SmallLayersAreTakenToComeFromMemory) {
  for (const cpu::Machine& machine : machines()) {
    for (const Layout layout : {Layout::nk, Layout::packed}) {
      EXPECT_TRUE(make_plan(product(16, 192, 128, Type::f32, layout), machine, 2).prefetch);
      EXPECT_FALSE(make_plan(product(16, 96, 128, Type::f32, layout, 2), machine, 2).prefetch)
          << "a batch as large is in the caches";
      EXPECT_EQ(make_plan(product(1, 192, 576, Type::f16, layout), machine, 2).workers, 2);
    }
  }
}

TEST(Plan, TinyProductsStayOnOneThread) {
  for (const cpu::Machine& machine : machines()) {
    EXPECT_EQ(make_plan(product(16, 16, 16, Type::f32, Layout::kn), machine, 64).workers, 1);
  }
}

TEST(Plan, LargeProductsOfEveryRegimeOccupy64Cores) {
  for (const cpu::Machine& machine : machines()) {
    for (const Problem& problem : {product(512, 4096, 4096, Type::bf16, Layout::nk),
                                   product(8, 4096, 8192, Type::f32, Layout::kn),
                                   product(1, 14336, 4096, Type::f16, Layout::packed),
                                   product(1, 2048, 1 << 20, Type::f32, Layout::nk),
                                   product(32, 32, 1 << 20, Type::f32, Layout::kn),
                                   product(8192, 8192, 16, Type::f32, Layout::kn),
                                   product(8, 8, 8, Type::f32, Layout::kn, 100'000)}) {
      const Plan plan = make_plan(problem, machine, 64);
      EXPECT_GE(busy_share(plan.items, 64), 0.85) << cpu::explain(problem, machine, plan);
    }
  }
}

TEST(Plan, QuantizedScratchIsSmallBesidePreparedA) {
  for_random_problems([](const Problem& floats, const cpu::Machine& machine) {
    for (const core::QuantizeA mode : kPlanModes) {
      const Problem problem = with_format(floats, mode, floats.m + floats.n);
      const cpu::quantized::Plan plan = cpu::quantized::make_plan(problem, machine, 64);
      EXPECT_LE(plan.scratch.size, 1 << 20);
      EXPECT_LE(plan.a_matrix_bytes, 2 * 4 * problem.m * problem.k);
    }
  });
}

TEST(Plan, Mxfp4LayersOccupy64Cores) {
  for (const cpu::Machine& machine : machines()) {
    for (const core::QuantizeA mode : kPlanModes) {
      for (const Problem& floats : {product(1, 12288, 4095, Type::bf16, Layout::packed),
                                    product(1, 5760, 2879, Type::bf16, Layout::nk),
                                    product(64, 7168, 2047, Type::bf16, Layout::packed),
                                    product(2048, 512, 2879, Type::bf16, Layout::packed)}) {
        const Problem problem = with_format(floats, mode);
        const cpu::quantized::Plan plan = cpu::quantized::make_plan(problem, machine, 64);
        EXPECT_EQ(plan.workers, 64);
        EXPECT_GE(busy_share(plan.items, 64), 0.8) << explain(problem, machine, plan);
      }
    }
  }
}

// gather_matmul sizes its scratch memory before it knows how many rows each expert has.
TEST(Plan, NoExpertNeedsMoreScratchThanTheBound) {
  for_random_problems([](const Problem& problem, const cpu::Machine& machine) {
    if (problem.batch.count() > 1) return;
    const Problem quantized = with_format(problem, kPlanModes[problem.n % 3], problem.k);
    const std::int64_t float_bound = cpu::most_worker_scratch(problem, machine);
    const std::int64_t quantized_bound = cpu::quantized::most_worker_scratch(quantized, machine);
    Problem float_group = problem;
    Problem quantized_group = quantized;
    const core::RowPlace any_rows{};
    float_group.row_map = quantized_group.row_map = &any_rows;
    for (std::int64_t rows = problem.m; rows > 0; rows = rows * 7 / 8) {
      float_group.m = quantized_group.m = rows;
      for (const int threads : {1, 4}) {
        EXPECT_LE(make_plan(float_group, machine, threads).scratch.size, float_bound) << rows;
        EXPECT_LE(cpu::quantized::make_plan(quantized_group, machine, threads).scratch.size,
                  quantized_bound)
            << rows;
      }
    }
  });
}

}  // namespace
}  // namespace tilemul::test
