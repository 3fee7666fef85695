// A repeated call allocates nothing, and an engine can keep all the memory to itself.
#include "harness/call.hpp"
#include "harness/executors.hpp"
#include "harness/gather_regimes.hpp"
#include "harness/mxfp4_regimes.hpp"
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

// A context of its own each time, so that no earlier call has left scratch memory behind.
void expect_allocates_only_its_first_scratch(const Product& product) {
  Target target;
  target.context.set_num_threads(3);
  Call call(target, product);
  HostExecutor executor(HostExecutor::Order::forward, 4);
  call.options.executor = executor.get();
  std::vector<std::byte> workspace(call.workspace_size());
  call.options.workspace = workspace;
  EXPECT_EQ(allocations_during([&] { call.run(); }).count, 0) << "with a workspace";

  call.options.executor = nullptr;
  call.options.workspace = {};
  call.run();
  EXPECT_EQ(allocations_during([&] { call.run(); }).count, 0) << "when repeated";
}

TEST(Allocation, Mxfp4ProductsAllocateOnlyTheirFirstScratch) {
  for_each_mxfp4_route(Values::integers, expect_allocates_only_its_first_scratch);
}

TEST(Allocation, GathersAllocateOnlyTheirFirstScratch) {
  for_each_gather_route(Values::integers, expect_allocates_only_its_first_scratch);
}

// A router sends each batch of tokens somewhere new.
TEST(Allocation, AGatherWithAnotherIndexAllocatesNothing) {
  for (const WeightKind& kind : kWeightKinds) {
    const Target target;
    const auto call = [&](const Shape& groups) {
      return Call(target, make_gather({"routed", groups, 64, 256}, Values::integers, kind));
    };
    const std::array calls = {call({40, 40, 40, 40}), call({160, 0, 0, 0}), call({1, 2, 150, 7})};
    calls[0].run();
    for (const Call& next : calls) EXPECT_EQ(allocations_during([&] { next.run(); }).count, 0);
  }
}

TEST(Allocation, RepeatedMxfp4ConversionsAllocateNothing) {
  const Target target;
  const Array values = Random(1).reals({256, 2048}, DType::bf16);
  const Operand floats(target, values, {}, Access::write);
  const auto standard = Mxfp4Operand::awaiting(target, quantized(values));
  const auto aiter = Mxfp4Operand::awaiting(target, quantized(values), {mxfp4::Layout::aiter});
  const auto round_trip = [&] {
    mxfp4::quantize(target.context, floats.view(), standard.view());
    mxfp4::convert(target.context, standard.view(), aiter.view());
    mxfp4::dequantize(target.context, aiter.view(), floats.view());
  };
  round_trip();
  EXPECT_EQ(allocations_during(round_trip).count, 0);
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
