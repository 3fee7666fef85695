// A repeated call allocates nothing, and an engine can keep all the memory to itself.
#include "harness/call.hpp"
#include "harness/executors.hpp"
#include "harness/regimes.hpp"
#include "shared_library/allocation_counter.hpp"

namespace tilemul::test {
namespace {

TEST(Allocation, TheCounterSeesInsideTheLibrary) {
  const Target target;
  const Operand b(target, filled({1024, 1024}, 1));
  EXPECT_GE(allocations_during([&] { pack(target.context, b.view()); }).bytes, 4 << 20);
}

TEST(Allocation, ARepeatedCallAllocatesNothing) {
  for (const int threads : {1, 3}) {
    for (const DType type : {DType::f32, DType::bf16}) {
      Target target;
      target.context.set_num_threads(threads);
      for_each_route(Values::integers, type, [&](Product product) {
        product.bias = filled({}, 1);
        product.activation = Activation::gelu;
        const Call call(target, product);
        call.run();
        EXPECT_EQ(allocations_during([&] { call.run(); }).count, 0);
      });
    }
  }
}

// As the layers of a model do.
TEST(Allocation, ARepeatedSequenceOfCallsAllocatesNothing) {
  const Target target;
  std::vector<Call> calls;
  calls.reserve(kRegimes.size());
  for (const Regime& regime : kRegimes) {
    calls.emplace_back(target, make_product(regime, Values::integers, DType::f16));
  }
  const auto run_all = [&] {
    for (const Call& call : calls) call.run();
  };
  run_all();
  EXPECT_EQ(allocations_during(run_all).count, 0);
}

TEST(Allocation, AFirstCallWithAWorkspaceAndAnExecutorAllocatesNothing) {
  for_each_route(Values::integers, DType::f16, [](const Product& product) {
    Call call(Target(), product);
    HostExecutor executor(HostExecutor::Order::forward, 4);
    call.options.executor = executor.get();
    std::vector<std::byte> workspace(call.workspace_size());
    call.options.workspace = workspace;
    EXPECT_EQ(allocations_during([&] { call.run(); }).count, 0);
  });
}

TEST(Allocation, PackingIntoTheCallersMemoryAndTakingPartsCopyNothing) {
  Target target;
  target.context.set_num_threads(1);
  const Operand b(target, filled({2, 512, 1024}, 1));
  std::vector<std::byte> memory(packed_size(target.context, b.view()));
  const Allocations made =
      allocations_during([&] { pack_into(target.context, b.view(), memory)[1].columns(0, 512); });
  EXPECT_LT(made.bytes, memory.size() / 100);
}

}  // namespace
}  // namespace tilemul::test
