#include "bench/race/race.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <map>
#include <system_error>

#include "api/support.hpp"
#include "bench/operands/operands.hpp"
#include "bench/operands/reference.hpp"
#include "bench/output/text.hpp"
#include "bench/system/memory.hpp"

namespace tilemul::bench {
namespace {

constexpr std::int64_t kSpareMemory = 100'000'000;
constexpr double kFewestRounds = 8;
constexpr double kMostRounds = 24;
constexpr double kSecondsPerContender = 0.8;

// Beside a call this long, waking threads and refilling caches cost too little to warm up for.
constexpr double kLongCallSeconds = 0.05;

// A whole turn must fit in the queue of a stream that stands still.
constexpr double kMostCallsOnAGpu = 16;

// Rates that any machine beats, which bound tilemul's first call.
constexpr double kSlowestFlops = 1e7;
constexpr double kSlowestBandwidth = 1e7;
constexpr double kGpuFactor = 1000;

// The copies of a cold B are several times the caches. The floor is for virtual machines, whose
// threads may move between more caches than they are told of.
constexpr std::int64_t kColdCaches = 4;
constexpr std::int64_t kLeastColdBytes = std::int64_t{256} << 20;

std::int64_t rotated_bytes(const Case& problem, const Conditions& conditions, const Rules& rules) {
  if (!problem.cold || conditions.times_each_call()) return 0;
  if (rules.cold_bytes > 0) return rules.cold_bytes;
  const std::int64_t to_read = cold_bytes();
  if (problem.b.strides.empty()) return to_read;
  // Gaps are never read, so they push nothing out of the caches.
  return Copies::to_reach(to_read, problem.b.bytes_without_gaps()).count * problem.b.bytes();
}

void require_memory(std::int64_t bytes) {
  const std::int64_t available = free_memory();
  if (bytes + kSpareMemory <= available) return;
  throw Dropout(Status::no_memory,
                fmt::format("needs {} of memory, and {} is free",
                            format_bytes(bytes + kSpareMemory), format_bytes(available)));
}

// What a peer may need for working by way of f32, or for quantised weights in a form of its own.
std::int64_t widened_bytes(const Case& problem, Copies b_copies, bool packed) {
  std::int64_t bytes = packed ? 4 * problem.b.elements() * b_copies.count : 0;
  if (problem.b.is_quantized()) bytes = 2 * b_copies.bytes();
  for (const Tensor* tensor : std::array<const Tensor*, 3>{&problem.a, &problem.b, &problem.y}) {
    if (tensor->type != Type::f32) bytes += 4 * tensor->elements();
  }
  return bytes;
}

void require_fit(Quantization declared, const Tensor& b) {
  if (declared != Quantization::none && !bears_on(declared, b)) {
    throw Dropout(Status::failed, "it quantises A, though B is not quantised");
  }
  if (b.is_quantized() && b.shape.back() % block_of(declared) != 0) {
    throw Dropout(Status::failed, fmt::format("it declares {}, but K is no multiple of {}",
                                              name_of(declared), block_of(declared)));
  }
}

// A contender during one case.
struct Runner {
  Peer* peer = nullptr;
  Outcome outcome;
  Arithmetic arithmetic;
  double latest = 0;  // seconds per call

  bool running() const { return outcome.status == Status::ok; }
};

class Race {
 public:
  Race(const Case& problem, Platform& platform, const Conditions& conditions, const Rules& rules)
      : problem_(problem),
        platform_(platform),
        conditions_(conditions),
        rules_(rules),
        operands_(problem, conditions.threads, rotated_bytes(problem, conditions, rules)) {}

  CaseResult run(std::span<Peer> peers, const Progress& progress) {
    for (Peer& peer : peers) {
      progress("checking " + peer.name());
      Runner& runner = runners_.emplace_back();
      runner.peer = &peer;
      runner.outcome.name = peer.name();
      attempt(runner, [&] { qualify(runner); });
      if (!runners_.front().running()) break;
    }
    const std::size_t rounds = round_count();
    for (std::size_t round = 0; round < rounds && runners_.front().running(); ++round) {
      progress(fmt::format("round {} of {}", round + 1, rounds));
      run_round(round, round + 1 == rounds);
    }

    CaseResult result{problem_, {}, best_.flops, best_.bandwidth, 0, probes_};
    if (!conditions_.on_gpu()) result.extra_memory = memory_beyond_operands(peers.front());
    if (Runner& own = runners_.front(); rules_.times_plans && own.running()) {
      progress("timing the plans");
      attempt(own, [&] { result.plans = own.peer->time_plans(); });
    }
    for (Runner& runner : runners_) {
      runner.peer->release();
      for (const double seconds : runner.outcome.seconds) {
        if (under_ceiling(problem_, runner.outcome)) {
          result.peak_flops = std::max(result.peak_flops, flops_of(problem_) / seconds);
        }
        result.peak_bandwidth = std::max(result.peak_bandwidth, bytes() / seconds);
      }
      result.outcomes.push_back(runner.outcome);
    }
    return result;
  }

 private:
  double bytes() const { return static_cast<double>(operand_bytes(problem_)); }

  std::int64_t memory_beyond_operands(const Peer& own) const {
    std::int64_t bytes = own.peak_memory() + peak_private_memory(getpid());
    for (const auto& [quantization, reference] : references_) {
      bytes -= static_cast<std::int64_t>(std::span(reference.elements()).size_bytes());
    }
    return bytes;
  }

  template <class Step>
  static void attempt(Runner& runner, Step step) {
    try {
      step();
    } catch (const Dropout& dropout) {
      runner.outcome.status = dropout.status;
      runner.outcome.detail = dropout.what();
      runner.outcome.seconds.clear();
      runner.peer->release();
    }
  }

  // Prepares a contender, checks its result, and learns how long its calls take.
  void qualify(Runner& runner) {
    const bool own = &runner == &runners_.front();
    runner.peer->start();
    if (!own && !conditions_.on_gpu())
      require_memory(widened_bytes(problem_, operands_.b_copies, conditions_.packed));
    const Route route = runner.peer->prepare(
        problem_, operands_, problem_.cold ? kColdCaches * conditions_.cache_bytes : 0);
    runner.outcome.kernel = route.kernel;
    runner.arithmetic = route.arithmetic;
    // A peer may quantise A in its own way, but tilemul must do as it was asked.
    runner.outcome.quantize_a = own ? problem_.quantize_a : route.arithmetic.quantize_a;
    require_fit(runner.outcome.quantize_a, problem_.b);

    const bool is_large_gpu = conditions_.times_each_call() && !conditions_.is_simulated();
    const double slowest = (flops_of(problem_) / kSlowestFlops + bytes() / kSlowestBandwidth) /
                           (is_large_gpu ? kGpuFactor : 1);
    const double hopeless =
        own ? rules_.stall_seconds + slowest : rules_.slow_seconds + rules_.slow_factor * fastest_;
    operands_.erase_output();
    runner.latest = runner.peer->run({.is_checked = true}, hopeless + rules_.first_call_seconds,
                                     own ? Status::hung : Status::too_slow);
    check(runner);
    // The first call paid for one-off work, so it is neither a verdict nor a good estimate.
    if (runner.latest < kLongCallSeconds || runner.latest > hopeless) {
      runner.latest = std::min(runner.latest, runner.peer->run({}, limit_for(runner, {})));
    }
    if (runner.latest > hopeless) {
      throw Dropout(Status::too_slow,
                    fmt::format("{} a call, {:.0f} times the fastest",
                                format_seconds(runner.latest), runner.latest / fastest_));
    }
    fastest_ = std::min(fastest_, runner.latest);
  }

  const Reference& reference_for(Quantization quantize_a) {
    Case variant = problem_;
    variant.quantize_a = quantize_a;
    return references_.try_emplace(quantize_a, variant, operands_, conditions_.threads)
        .first->second;
  }

  void check(Runner& runner) {
    const Verdict verdict =
        reference_for(runner.outcome.quantize_a).check(operands_.y.bytes(), runner.arithmetic);
    if (!verdict.fault.empty()) throw Dropout(Status::wrong, verdict.fault);
    runner.outcome.error = std::max(runner.outcome.error, verdict.error);
  }

  double limit_for(const Runner& runner, Turn turn) const {
    const auto calls = static_cast<double>(turn.warmup + turn.calls);
    return rules_.stall_seconds + rules_.slow_factor * calls * runner.latest;
  }

  // Even, so that two contenders go first equally often.
  std::size_t round_count() const {
    if (rules_.rounds > 0) return static_cast<std::size_t>(rules_.rounds);
    const double turns = kSecondsPerContender / std::max(rules_.turn_seconds, fastest_);
    return static_cast<std::size_t>(std::clamp(turns, kFewestRounds, kMostRounds)) / 2 * 2;
  }

  void run_round(std::size_t round, bool last) {
    probe_ceilings();
    std::vector<Runner*> field;
    for (Runner& runner : runners_) {
      if (runner.running()) field.push_back(&runner);
    }
    for (const std::size_t place : turn_order(field.size(), round)) {
      Runner& runner = *field[place];
      attempt(runner, [&] {
        // The last turn is checked too, since a repeated call may take another path than a first.
        if (last) operands_.erase_output();
        take_turn(runner, last);
        if (last) check(runner);
      });
    }
  }

  void take_turn(Runner& runner, bool is_checked) const {
    Turn turn{.is_checked = is_checked};
    const double most = conditions_.times_each_call() ? kMostCallsOnAGpu : 1e6;
    turn.calls = std::llround(std::clamp(rules_.turn_seconds / runner.latest, 1.0, most));
    turn.warmup = fastest_ < kLongCallSeconds ? (turn.calls + 3) / 4 : 0;
    // These calls push out of the caches the copies that the previous contender read last.
    if (const std::int64_t copies = operands_.b_copies.count; copies > 1) {
      turn.warmup = std::max(turn.warmup, (copies + kColdCaches - 1) / kColdCaches);
    }
    runner.latest = runner.peer->run(turn, limit_for(runner, turn));
    runner.outcome.seconds.push_back(runner.latest);
  }

  void probe_ceilings() {
    const Ceilings now = platform_.probe(problem_, operands_, rules_.turn_seconds / 4);
    best_ = {std::max(best_.flops, now.flops), std::max(best_.bandwidth, now.bandwidth)};
    // A GPU's probes are tilemul's own kernels. Correcting by them would hide a regression.
    if (conditions_.on_gpu()) return;
    probes_.flops.push_back(now.flops);
    if (now.bandwidth > 0) probes_.bandwidth.push_back(now.bandwidth);
  }

  const Case& problem_;
  Platform& platform_;
  const Conditions& conditions_;
  const Rules& rules_;
  Operands operands_;
  std::map<Quantization, Reference> references_;
  std::vector<Runner> runners_;
  double fastest_ = std::numeric_limits<double>::infinity();  // seconds per call, in qualifying
  Probes probes_;
  Ceilings best_;
};

CaseResult too_big(const Case& problem, const Peer& own, const std::string& detail) {
  return {problem, {{own.name(), Status::no_memory, detail, "", 0, {}}}};
}

}  // namespace

std::int64_t cold_bytes() {
  const std::int64_t caches = std::max(last_level_cache_bytes(), support::cpu_info().l3_bytes);
  return std::max(kColdCaches * caches, kLeastColdBytes);
}

bool under_ceiling(const Case& problem, const Outcome& outcome) {
  if (!problem.b.is_quantized()) return true;
  return (problem.quantize_a == Quantization::none) == (outcome.quantize_a == Quantization::none);
}

CaseResult race(const Case& problem, std::span<Peer> peers, Platform& platform,
                const Conditions& conditions, const Rules& rules, const Progress& progress) {
  try {
    const std::int64_t b_bytes =
        Copies::to_reach(rotated_bytes(problem, conditions, rules), problem.b.bytes()).bytes();
    // A case with its own tolerance has a reference for all of Y, and a peer may need a second.
    const std::int64_t checked = problem.tolerance ? problem.y.elements() : 0;
    const std::int64_t bias_bytes = problem.bias ? problem.bias->bytes() : 0;
    require_memory(problem.a.bytes() + bias_bytes + problem.y.bytes() +
                   b_bytes * (conditions.packed ? 2 : 1) +
                   checked * 2 * static_cast<std::int64_t>(sizeof(Reference::Element)));
    reset_peak_memory(getpid());
    progress("making the inputs");
    return Race(problem, platform, conditions, rules).run(peers, progress);
  } catch (const Dropout& shortage) {
    return too_big(problem, peers.front(), shortage.what());
  } catch (const std::system_error& error) {
    if (error.code() != std::errc::not_enough_memory) throw;
    return too_big(problem, peers.front(), error.what());
  }
}

std::vector<std::size_t> turn_order(std::size_t count, std::size_t round) {
  std::vector<std::size_t> order(count);
  for (std::size_t place = 0; place < count; ++place) order[place] = (round / 2 + place) % count;
  if (round % 2 == 1) std::reverse(order.begin(), order.end());
  return order;
}

}  // namespace tilemul::bench
