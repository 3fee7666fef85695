// Devices, thread counts and the environment, which is read whenever a context is created.
#include "api/support.hpp"
#include "harness/call.hpp"
#include "harness/scoped_variable.hpp"

#include <gmock/gmock.h>
#include <sched.h>

#include <thread>

namespace tilemul::test {
namespace {

using ::testing::HasSubstr;

TEST(Context, IsOnTheCpuByDefault) {
  tilemul_context* context = nullptr;
  ASSERT_EQ(tilemul_context_create(nullptr, &context), TILEMUL_OK);
  EXPECT_EQ(tilemul_context_device(context).type, TILEMUL_DEVICE_CPU);
  EXPECT_GE(tilemul_get_num_threads(context), 1);
  tilemul_context_destroy(context);
}

TEST(Context, UnknownAndAbsentDevicesAreRefused) {
  EXPECT_TRUE(is_refused([] { return Context("abacus"); }, {"abacus"}));
  EXPECT_TRUE(is_refused([] { return Context("cuda:99"); }, {"cuda:99"}, TILEMUL_DEVICE_ERROR));
  EXPECT_TRUE(is_refused([] { return Context("hip:99"); }, {"hip:99"}, TILEMUL_DEVICE_ERROR));
}

TEST(Context, TheThreadCountIsSetAndRestored) {
  const ScopedVariable variable("TILEMUL_NUM_THREADS", "5");
  Context context;
  EXPECT_EQ(context.num_threads(), 5);
  context.set_num_threads(3);
  EXPECT_EQ(context.num_threads(), 3);
  EXPECT_EQ(Context().num_threads(), 5);
  EXPECT_TRUE(is_refused([&] { context.set_num_threads(-2); }, {"-2"}));
  EXPECT_EQ(context.num_threads(), 3);
  context.set_num_threads(0);
  EXPECT_EQ(context.num_threads(), 5);

  const ScopedVariable changed("TILEMUL_NUM_THREADS", "1");
  EXPECT_EQ(Context().num_threads(), 1);
}

TEST(Context, ABadThreadCountInTheEnvironmentIsRefused) {
  for (const char* value : {"many", "-1", "2x", "1.5", "99999999999999999999"}) {
    const ScopedVariable variable("TILEMUL_NUM_THREADS", value);
    EXPECT_TRUE(is_refused([] { return Context(); }, {"TILEMUL_NUM_THREADS", value}));
  }
}

TEST(Context, TheDefaultThreadCountRespectsAffinity) {
  const ScopedVariable variable("TILEMUL_NUM_THREADS", nullptr);
  cpu_set_t original;
  ASSERT_EQ(sched_getaffinity(0, sizeof original, &original), 0);
  cpu_set_t allowed;
  CPU_ZERO(&allowed);
  for (int cpu = 0; cpu < CPU_SETSIZE && CPU_COUNT(&allowed) < 2; ++cpu) {
    if (!CPU_ISSET(cpu, &original)) continue;
    CPU_SET(cpu, &allowed);
    ASSERT_EQ(sched_setaffinity(0, sizeof allowed, &allowed), 0);
    EXPECT_LE(Context().num_threads(), CPU_COUNT(&allowed));
  }
  ASSERT_EQ(sched_setaffinity(0, sizeof original, &original), 0);
}

TEST(Context, UsesTheBestInstructionSetUnlessOneIsForced) {
  const std::vector<std::string> isas = support::cpu_info().isas;
  ASSERT_THAT(isas, ::testing::Contains("portable"));
  const ScopedVariable unset("TILEMUL_ISA", nullptr);
  EXPECT_EQ(support::isa(Context()), isas.front());
  for (const std::string& isa : isas) {
    const ScopedVariable variable("TILEMUL_ISA", isa.c_str());
    const Target target;
    EXPECT_EQ(support::isa(target.context), isa);
    const std::string plan = Call(target, {.a = identity(64), .b = identity(64)}).explain();
    EXPECT_THAT(plan.substr(0, plan.find('\n')), HasSubstr(isa));
  }
}

TEST(Context, AnUnknownInstructionSetIsRefused) {
  const ScopedVariable variable("TILEMUL_ISA", "mmx");
  tilemul_context* context = nullptr;
  EXPECT_NE(tilemul_context_create("cpu", &context), TILEMUL_OK);
  EXPECT_EQ(context, nullptr);
  EXPECT_THAT(tilemul_last_error(), ::testing::AllOf(HasSubstr("TILEMUL_ISA"), HasSubstr("mmx")));
}

TEST(Context, Bf16WorksWhenFirstCalledFromANewThread) {
  const Array ones = filled({64, 64}, 1, DType::bf16);
  std::thread([&] { EXPECT_TRUE(gives_all(Target(), {.a = ones, .b = ones}, 64)); }).join();
}

}  // namespace
}  // namespace tilemul::test
