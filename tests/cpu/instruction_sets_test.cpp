// The choice among instruction sets, with made-up answers from the CPU and the operating system.
#include "cpu/instruction_sets.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <tilemul/tilemul.hpp>

#include <algorithm>
#include <array>

#include "api/context.hpp"
#include "core/failure.hpp"
#include "cpu/backend.hpp"
#include "cpu/isa/amx_cpuid.hpp"
#include "cpu/isa/candidates.hpp"

namespace tilemul::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

class Permission : public ::testing::Test {
 protected:
  Permission() { system = {}; }

  std::vector<std::string> usable(std::string_view wanted) const {
    std::vector<std::string> names;
    for (const auto* isa : cpu::usable_among(candidates_, wanted)) names.emplace_back(isa->name);
    return names;
  }

  // The set's name, or why it cannot be had.
  std::string named(std::string_view name) const {
    try {
      return cpu::named_among(candidates_, name, "TILEMUL_ISA").name;
    } catch (const core::Failure& failure) {
      EXPECT_EQ(failure.status(), TILEMUL_DEVICE_ERROR);
      return failure.what();
    }
  }

  struct System {
    bool has_tiles;
    bool agrees;
    int requests;
  };
  static inline System system;

  static bool ask() {
    ++system.requests;
    return system.agrees;
  }

  const std::array<cpu::Candidate, 2> candidates_{
      {{{{}, "tiles", nullptr, nullptr}, [] { return system.has_tiles; }, ask},
       {{{}, "plain", nullptr, nullptr}, [] { return true; }}}};
};

TEST_F(Permission, OnceGrantedMakesTheSetTheDefault) {
  system.has_tiles = system.agrees = true;
  EXPECT_THAT(usable(""), ElementsAre("tiles", "plain"));
  EXPECT_THAT(usable("tiles"), ElementsAre("tiles", "plain"));
  EXPECT_EQ(named("tiles"), "tiles");
}

TEST_F(Permission, IfRefusedLeavesTheNextSetOrAnError) {
  system.has_tiles = true;
  EXPECT_THAT(usable(""), ElementsAre("plain"));
  EXPECT_THAT(named("tiles"), HasSubstr("the operating system refused"));
}

TEST_F(Permission, IsNotAskedForWhenAnotherSetIsNamed) {
  system.has_tiles = system.agrees = true;
  EXPECT_THAT(usable("plain"), ElementsAre("plain"));
  EXPECT_EQ(named("plain"), "plain");
  EXPECT_EQ(system.requests, 0);
}

TEST_F(Permission, IsNotAskedForOnACpuThatLacksTheSet) {
  system.agrees = true;
  EXPECT_THAT(usable(""), ElementsAre("plain"));
  EXPECT_THAT(named("tiles"), HasSubstr("this CPU lacks"));
  EXPECT_EQ(system.requests, 0);
}

TEST_F(Permission, IsNotAskedForByChoosingTheSet) {
  system.has_tiles = true;
  const cpu::Choice choice = cpu::best_among(candidates_);
  EXPECT_STREQ(choice.isa->name, "tiles");
  EXPECT_STREQ(choice.without_tiles->name, "plain");
  EXPECT_EQ(system.requests, 0);
}

#if defined(__x86_64__)
// Planning runs no kernel, so any CPU can ask what AMX would do.
TEST_F(Permission, WaitsForACallThatNeedsTiles) {
  const auto built = [](std::string_view name) {
    const auto all = cpu::built_instruction_sets();
    return *std::ranges::find(all, name, &cpu::InstructionSet::name);
  };
  const cpu::Choice choice{built("amx"), ask, built("avx512-vnni")};
  const Context context(
      new tilemul_context(std::make_unique<cpu::Backend>(choice, std::array{cpu::CacheTier{}})));
  void* const none = nullptr;
  const auto plan = [&](std::int64_t m, DType a, const View& b, QuantizeA mode = QuantizeA::none) {
    return explain(context, View(none, a, {m, 512}), b, View(none, a, {m, 512}),
                   {.trans_b = true, .quantize_a = mode});
  };
  const View bf16(none, DType::bf16, {512, 512});
  const View blocks = mxfp4::view<void>(mxfp4::Layout::standard, nullptr, nullptr, {512, 512});
  plan(64, DType::f32, View(none, DType::f32, {512, 512}));
  plan(64, DType::f32, bf16);
  plan(1, DType::bf16, bf16);
  plan(64, DType::f16, blocks);
  plan(64, DType::bf16, blocks, QuantizeA::int8);
  EXPECT_EQ(system.requests, 0);

  for (const bool agrees : {true, false}) {
    system.agrees = agrees;
    EXPECT_THAT(plan(64, DType::bf16, bf16),
                HasSubstr(agrees ? "amx outer bf16-pairs" : "avx512-vnni "));
    EXPECT_THAT(plan(1, DType::bf16, blocks),
                HasSubstr(agrees ? "amx bf16-direct" : "avx512-vnni "));
  }
  system.requests = 0;
  gather_workspace_size(context, View(none, DType::bf16, {64, 512}),
                        View(none, DType::bf16, {2, 512, 512}), View(none, DType::i32, {64}),
                        View(none, DType::bf16, {64, 512}));
  EXPECT_GT(system.requests, 0);
}
#endif

TEST(AmxCpuid, NeedsBothFeaturesBothStatesAndFullTiles) {
  EXPECT_TRUE(cpu::has_bf16_tiles({0x03400000, 0x00080040, 16, 0x602E7}));
  for (const cpu::TileCpuid& lacking : {cpu::TileCpuid{0x03000000, 0x00080040, 16, 0x602E7},
                                        {0x02400000, 0x00080040, 16, 0x602E7},
                                        {0x03400000, 0x00040040, 16, 0x602E7},
                                        {0x03400000, 0x00080020, 16, 0x602E7},
                                        {0x03400000, 0x00080040, 8, 0x602E7},
                                        {0x03400000, 0x00080040, 16, 0x402E7},
                                        {0x03400000, 0x00080040, 16, 0x202E7}}) {
    EXPECT_FALSE(cpu::has_bf16_tiles(lacking));
  }
}

}  // namespace
}  // namespace tilemul::test
