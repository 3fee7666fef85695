#include "harness/invariance.hpp"

#include "harness/call.hpp"
#include "harness/executors.hpp"
#include "harness/scoped_float_mode.hpp"

namespace tilemul::test {
namespace {

using Order = HostExecutor::Order;

// In a new Y, where an earlier run's result cannot stand in for an element that this one skips.
Array fresh_result(const Target& target, const Call& call) {
  const View& model = call.y().view();
  const Operand y(target, Shape(model.shape().begin(), model.shape().end()), model.dtype());
  call.run_into(y.view());
  return y.fetch();
}

}  // namespace

void expect_stated_workspace_is_enough(const Target& target, const Product& product) {
  Call call(target, product);
  const Array expected = call.result();
  const std::size_t size = call.workspace_size();
  for (const Guard guard : {Guard::after, Guard::before}) {
    const auto memory = dirty_memory(target, size + 1, guard);
    call.options.workspace = {memory->data() + 1, size};
    EXPECT_TRUE(same_bits(fresh_result(target, call), expected));
    EXPECT_EQ(memory->fetch().front(), std::byte{0xFF});
  }
}

void expect_same_bits_on_any_threads(Target& target, const Product& product) {
  Call call(target, product);
  target.context.set_num_threads(1);
  const Array alone = call.result();
  for (const int threads : {2, 7}) {
    target.context.set_num_threads(threads);
    EXPECT_TRUE(same_bits(fresh_result(target, call), alone)) << threads << " threads";
  }
  for (const auto& [order, threads] : {std::pair{Order::reversed, 64}, {Order::threaded, 3}}) {
    HostExecutor executor(order, threads);
    call.options.executor = executor.get();
    EXPECT_TRUE(same_bits(fresh_result(target, call), alone))
        << "an executor of " << threads << " threads";
  }
}

void expect_same_bits_in_any_float_mode(const Target& target, const Product& product) {
  const Array expected = run(target, product);
  HostExecutor threaded(Order::threaded, 2);
  for (const auto& [rounding, flush, executor] : {std::tuple{FE_UPWARD, false, threaded.get()},
                                                  {FE_TOWARDZERO, true, nullptr},
                                                  {FE_DOWNWARD, true, threaded.get()}}) {
    Call call(target, product);
    call.options.executor = executor;
    {
      const ScopedFloatMode mode(rounding, flush);
      const unsigned before = ScopedFloatMode::current();
      call.run();
      EXPECT_EQ(ScopedFloatMode::current(), before);
    }
    EXPECT_TRUE(same_bits(call.y().fetch(), expected)) << rounding << ", flush " << flush;
  }
}

}  // namespace tilemul::test
