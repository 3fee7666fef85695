#include "cpu/ceilings.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>

#include "core/buffer.hpp"
#include "core/integers.hpp"
#include "cpu/work_queue.hpp"

namespace tilemul::cpu {
namespace {

class Stopwatch {
 public:
  double seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

using Buffers = std::span<const std::span<const std::byte>>;

// Reads the buffers as if they were one, in pieces that the threads share as they would blocks.
double read_rate(const InstructionSet& isa, const Team& team, int threads, Buffers buffers,
                 int streams, double seconds) {
  std::int64_t total = 0;
  for (const auto& buffer : buffers) total += std::ssize(buffer);
  const std::int64_t piece =
      std::clamp<std::int64_t>(core::round_up(total / (threads * 4L), 4096), 32 << 10, 64 << 20);
  const std::int64_t pieces = core::ceil_div(total, piece);
  const int workers = static_cast<int>(std::clamp<std::int64_t>(pieces, 1, threads));
  const auto read_piece = [&](std::int64_t index) {
    std::int64_t begin = index * piece;
    for (const auto& buffer : buffers) {
      const std::int64_t from = std::max<std::int64_t>(begin, 0);
      const std::int64_t to = std::min(begin + piece, std::ssize(buffer));
      if (from < to) isa.read_memory(buffer.data() + from, to - from, streams);
      begin -= std::ssize(buffer);
    }
  };

  const core::Buffer queue_memory(WorkQueue::bytes_needed(workers));
  const Stopwatch stopwatch;
  double passes = 0;
  do {
    team.share(pieces, workers, queue_memory.data(), read_piece);
    ++passes;
  } while (stopwatch.seconds() < seconds);
  return passes * static_cast<double>(total) / stopwatch.seconds();
}

}  // namespace

double measure_operations(double (*spin)(std::int64_t rounds), const Team& team, int threads,
                          double seconds) {
  std::atomic<double> operations = 0;
  const Stopwatch stopwatch;
  team.run(threads, [&](int /*worker*/) {
    double own = 0;
    do {
      own += spin(10'000);
    } while (stopwatch.seconds() < seconds);
    operations += own;
  });
  return operations / stopwatch.seconds();
}

double measure_read_bandwidth(const InstructionSet& isa, const Team& team, int threads,
                              Buffers buffers, double seconds) {
  // Caches serve one stream a thread best, and memory several.
  return std::max(read_rate(isa, team, threads, buffers, 1, seconds / 2),
                  read_rate(isa, team, threads, buffers, 8, seconds / 2));
}

}  // namespace tilemul::cpu
