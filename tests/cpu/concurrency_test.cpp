// Calls from many threads, inside a host's threads and after fork, and what the pool does at rest.
#include "harness/call.hpp"
#include "harness/executors.hpp"
#include "harness/regimes.hpp"
#include "harness/thinning.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <map>
#include <thread>

namespace tilemul::test {
namespace {

Target with_threads(int count) {
  Target target;
  target.context.set_num_threads(count);
  return target;
}

// Large enough to be shared among four threads.
Product large_product() {
  return make_product({"large", 1, 256, 256, 256}, Values::integers);
}

// Gives up after a minute or more. It counts polls, so that a suspended process does not time out.
bool eventually(const std::function<bool()>& condition) {
  for (int poll = 0; poll < 3000; ++poll) {
    if (condition()) return true;
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
  return false;
}

void on_threads(int count, const std::function<void(int)>& work) {
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (int i = 0; i < count; ++i) threads.emplace_back(work, i);
}

TEST(Concurrency, CallersShareOneContext) {
  const Target target = with_threads(3);
  const int repeats = is_thinned() ? 2 : 5;
  on_threads(5, [&](int caller) {
    for (std::size_t i = caller; i < kRegimes.size(); i += 5) {
      const Product product = make_product(kRegimes[i], Values::integers);
      const Reference expected = reference(product);
      const Call call(target, product);
      for (int repeat = 0; repeat < repeats; ++repeat)
        EXPECT_EQ(mismatches(call.result(), expected), "");
    }
  });
}

TEST(Concurrency, ContextsSharePackedWeights) {
  const Product product = large_product();
  const Reference expected = reference(product);
  // The weights outlive the context that packed them.
  const Packed packed = pack(Context(), Operand(Target(), product.b).view());
  on_threads(4, [&](int) {
    const Target target = with_threads(2);
    const Operand y(target, expected.shape, DType::f32);
    matmul(target.context, Operand(target, product.a).view(), packed.columns(0, 256), y.view());
    EXPECT_EQ(mismatches(y.fetch(), expected), "");
  });
}

TEST(Concurrency, TheThreadCountMayChangeDuringCalls) {
  Target target = with_threads(2);
  const Call call(target, large_product());
  const Array expected = call.result();
  const std::jthread changer([&](const std::stop_token& stop) {
    for (int i = 0; !stop.stop_requested(); ++i) {
      target.context.set_num_threads(1 + i % 5);
      std::this_thread::yield();
    }
  });
  const int repeats = is_thinned() ? 4 : 20;
  for (int repeat = 0; repeat < repeats; ++repeat) ASSERT_TRUE(same_bits(call.result(), expected));
}

// A host that waits for its tasks may run other work meanwhile, such as another product.
TEST(Executor, MayCallTheLibraryFromItsLoop) {
  const Target target = with_threads(2);
  struct Host {
    Call inner;
    int loops = 0;
  } host{Call(target, make_product({"inner", 1, 150, 131, 270}, Values::reals))};
  const Array inner_result = host.inner.result();
  const Executor executor{
      4,
      [](void* self, std::int64_t count, void (*task)(void*, std::int64_t), void* argument) {
        auto& state = *static_cast<Host*>(self);
        ++state.loops;
        for (std::int64_t i = 0; i < count; ++i) {
          task(argument, i);
          if (i == 0) state.inner.run();
        }
      },
      &host};
  Call outer(target, large_product());
  outer.options.executor = &executor;
  EXPECT_EQ(mismatches(outer.result(), reference(large_product())), "");
  EXPECT_TRUE(same_bits(host.inner.y().fetch(), inner_result));
  EXPECT_GT(host.loops, 0);
}

// What the kernel says of each thread but this one: its state, and how often it was scheduled.
std::map<std::string, std::string> other_threads() {
  std::map<std::string, std::string> threads;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    const std::string id = task.path().filename();
    if (id == std::to_string(gettid())) continue;
    std::ifstream status(task.path() / "status");
    for (std::string line; std::getline(status, line);) {
      if (line.starts_with("State:") || line.find("ctxt_switches") != std::string::npos) {
        threads[id] += line;
      }
    }
  }
  return threads;
}

// Lists the threads started since it was made.
class NewThreads {
 public:
  NewThreads() {
    std::thread([] {}).join();  // a sanitizer starts a thread of its own along with the first
    old_ = other_threads();
  }
  std::map<std::string, std::string> list() const {
    auto threads = other_threads();
    for (const auto& entry : old_) threads.erase(entry.first);
    return threads;
  }

 private:
  std::map<std::string, std::string> old_;
};

TEST(Threads, StartOnDemandSleepWhenIdleAndEndWithTheContext) {
  const NewThreads threads;
  {
    const Target target = with_threads(4);
    EXPECT_TRUE(is_correct(target, make_product({"tiny", 1, 8, 8, 8}, Values::integers)));
    EXPECT_TRUE(threads.list().empty());

    EXPECT_TRUE(is_correct(target, large_product()));
    EXPECT_GE(threads.list().size(), 1);
    EXPECT_LE(threads.list().size(), 3);

    // Asleep, and not woken between polls, as a thread that napped in a loop would be.
    std::map<std::string, std::string> previous;
    int quiet_polls = 0;
    EXPECT_TRUE(eventually([&] {
      const auto now = threads.list();
      bool quiet = now == previous;
      for (const auto& entry : now) quiet &= entry.second.find("sleeping") != std::string::npos;
      previous = now;
      quiet_polls = quiet ? quiet_polls + 1 : 0;
      return quiet_polls == 10;
    }));
    EXPECT_TRUE(is_correct(target, large_product()));
  }
  EXPECT_TRUE(eventually([&] { return threads.list().empty(); }));
}

TEST(Executor, TakesThePlaceOfTheContextsThreads) {
  const NewThreads threads;
  const Target target = with_threads(4);
  const Product product = make_product({"large", 1, 64, 1024, 1024}, Values::integers);
  HostExecutor packer(HostExecutor::Order::reversed, 4);
  HostExecutor multiplier(HostExecutor::Order::reversed, 4);
  const Packed packed =
      pack(target.context, Operand(target, product.b).view(), {.executor = packer.get()});
  const Operand y(target, reference_shape(product), DType::f32);
  matmul(target.context, Operand(target, product.a).view(), packed, y.view(),
         {.executor = multiplier.get()});
  EXPECT_EQ(mismatches(y.fetch(), reference(product)), "");
  EXPECT_GT(packer.tasks_run(), 1);
  EXPECT_GT(multiplier.tasks_run(), 1);
  EXPECT_TRUE(threads.list().empty());
}

::testing::AssertionResult holds_in_a_child(const std::function<bool()>& check) {
  const pid_t child = fork();
  if (child < 0) return ::testing::AssertionFailure() << "fork failed";
  if (child == 0) {
    // The child must never return into the test runner.
    const auto status = [&]() noexcept { return check() ? 0 : 1; };
    _exit(status());
  }
  int status = 0;
  if (!eventually([&] { return waitpid(child, &status, WNOHANG) == child; })) {
    kill(child, SIGKILL);
    waitpid(child, nullptr, 0);
    return ::testing::AssertionFailure() << "the child hangs";
  }
  if (status == 0) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << "the child's wait status is " << status;
}

class Fork : public ::testing::Test {
 protected:
  bool squares_ones() const {
    return gives_all(*target_, {.a = filled({512, 512}, 1), .b = filled({512, 512}, 1)}, 512);
  }

  std::optional<Target> target_ = with_threads(4);
};

TEST_F(Fork, ChildAndParentBothGoOn) {
  ASSERT_TRUE(squares_ones());
  EXPECT_TRUE(holds_in_a_child([&] { return squares_ones() && !other_threads().empty(); }));
  EXPECT_TRUE(squares_ones());
}

TEST_F(Fork, AChildMayDestroyTheContextWithoutUsingIt) {
  ASSERT_TRUE(squares_ones());
  EXPECT_TRUE(holds_in_a_child([&] {
    target_.reset();
    return other_threads().empty();
  }));
}

TEST_F(Fork, WhileAnotherThreadIsInACall) {
  const Call call(*target_, large_product());
  std::atomic<int> calls = 0;
  {
    const std::jthread busy([&](const std::stop_token& stop) {
      for (; !stop.stop_requested(); ++calls) call.run();
    });
    ASSERT_TRUE(eventually([&] { return calls > 1; }));
    for (int attempt = 0; attempt < 8; ++attempt) {
      ASSERT_TRUE(holds_in_a_child([&] { return squares_ones(); }));
    }
  }
  EXPECT_EQ(mismatches(call.y().fetch(), reference(large_product())), "");
}

}  // namespace
}  // namespace tilemul::test
