#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <map>
#include <set>

#include "bench/commands/commands.hpp"
#include "bench/errors.hpp"
#include "bench/files/disk.hpp"
#include "bench/output/results_table.hpp"
#include "bench/output/text.hpp"
#include "bench/race/roster.hpp"
#include "bench/records/digest.hpp"

namespace tilemul::bench {
namespace {

// Results go to standard output. Progress goes to standard error: one line that is rewritten on a
// terminal, and elsewhere a line for each case.
class Console {
 public:
  void print(const std::string& text) const {
    if (live_) std::fputs(kEraseLine, stderr);
    std::fputs(text.c_str(), stdout);
    std::fflush(stdout);
  }

  void begin(const std::string& activity) {
    activity_ = printable(activity);
    if (live_) {
      step("");
    } else {
      fmt::print(stderr, "{}\n", activity_);
    }
  }

  // Cut short, because a line that wraps cannot be rewritten.
  void step(const std::string& text) const {
    if (live_) fmt::print(stderr, "{}{:.52} {:.26}", kEraseLine, activity_, text);
  }

 private:
  static constexpr const char* kEraseLine = "\r\x1b[K";
  bool live_ = isatty(STDERR_FILENO) != 0;
  std::string activity_;
};

// All are read before any is run, so that a mistake in the last does not wait for the first.
std::vector<Workload> load_workloads(const BenchOptions& options) {
  const ListDefaults& defaults = options.defaults;
  if (!defaults.dtype.empty()) check_dtype_option(defaults.dtype);
  std::vector<Workload> workloads;
  workloads.reserve(options.sources.size() + 1);
  for (const std::string& source : options.sources) {
    workloads.push_back(load_workload(source, defaults));
  }
  const auto uses_defaults = [](const Workload& workload) { return workload.took_defaults; };
  if ((!defaults.dtype.empty() || defaults.trans_b) && options.shapes.empty() &&
      std::none_of(workloads.begin(), workloads.end(), uses_defaults)) {
    fail("--dtype and --trans-b are for --shape, and for lists that give only sizes");
  }
  if (!options.shapes.empty()) workloads.push_back({"--shape", {}, {}});
  for (const std::string& shape : options.shapes) {
    workloads.back().cases.push_back(
        shape_case(shape, defaults.dtype.empty() ? "f32" : defaults.dtype, defaults.trans_b));
  }
  if (workloads.empty()) workloads.push_back(load_workload("fused"));
  return workloads;
}

void keep_matching(const std::string& filter, std::vector<Workload>& workloads) {
  if (filter.empty()) return;
  const auto matches = [&](const std::string& text) {
    return text.find(filter) != std::string::npos;
  };
  for (Workload& workload : workloads) {
    std::erase_if(workload.cases,
                  [&](const Case& c) { return !matches(c.name) && !matches(c.tag); });
    std::erase_if(workload.skipped,
                  [&](const SkippedEntry& entry) { return !matches(entry.name); });
  }
  std::erase_if(workloads, [](const Workload& w) { return w.cases.empty() && w.skipped.empty(); });
  if (workloads.empty()) fail("--filter: no case has \"{}\" in its name or tag", filter);
}

// Lets the options override what the suites and files say.
void apply_settings(const BenchOptions& options, std::vector<Workload>& workloads) {
  std::optional<Quantization> mode;
  std::optional<Layout> layout;
  if (!options.quantize_a.empty()) mode = parse_mode(options.quantize_a);
  if (!options.layout.empty()) layout = parse_layout(options.layout);
  bool takes_mode = false;
  bool takes_layout = false;
  for (Workload& workload : workloads) {
    for (Case& problem : workload.cases) {
      try {
        if (mode) set_mode(problem, *mode);
        if (layout && is_mxfp4(problem.b.format)) set_layout(problem, *layout);
      } catch (const InputError& error) {
        fail("{}: {}", problem.name, error.what());
      }
      takes_mode = takes_mode || (mode && bears_on(*mode, problem.b));
      takes_layout = takes_layout || is_mxfp4(problem.b.format);
    }
  }
  if (mode && !takes_mode) {
    fail("--quantize-a: no case has quantised {}weights",
         mode == Quantization::automatic ? "or bf16 " : "");
  }
  if (layout && !takes_layout) fail("--layout: no case has MXFP4 weights");
}

// A list may have a few cases whose B is too small to come in copies. A GPU that evicts needs none.
void settle_cold_cases(bool all, bool evicts, std::vector<Workload>& workloads) {
  std::string refusal;
  for (Workload& workload : workloads) {
    std::vector<Case> kept;
    for (Case& problem : workload.cases) {
      try {
        problem.cold = problem.cold || all;
        if (problem.cold && !evicts) make_cold(problem);
        kept.push_back(problem);
      } catch (const InputError& error) {
        workload.skipped.push_back({problem.name, error.what()});
        refusal = problem.name + ": " + error.what();
      }
    }
    workload.cases = std::move(kept);
  }
  const auto is_empty = [](const Workload& workload) { return workload.cases.empty(); };
  if (!refusal.empty() && std::all_of(workloads.begin(), workloads.end(), is_empty))
    fail("{}", refusal);
}

std::vector<Contender> contenders_of(const std::vector<Peer>& peers) {
  constexpr std::size_t kLargestProgram = std::size_t{4} << 30;
  std::vector<Contender> contenders;
  for (const Peer& peer : peers) {
    const PeerSpec& spec = peer.spec();
    contenders.push_back(
        {spec.name, peer.version(),
         spec.source.empty() ? "" : sha256_of(read_file(spec.source, kLargestProgram)),
         spec.language});
  }
  return contenders;
}

// Prints each contender's version, and drops the libraries that cannot start. A user's kernel
// stays, so that its failure is on record for every case.
void start_peers(std::vector<Peer>& peers, Console& console) {
  for (Peer& peer : peers) {
    console.begin("starting " + peer.name());
    try {
      peer.start();
      console.print(fmt::format("{} {}\n", peer.name(), printable(peer.version())));
    } catch (const Dropout& dropout) {
      if (&peer == &peers.front()) fail<std::runtime_error>("cannot start: {}", dropout.what());
      console.print(fmt::format("{} {}: {}\n", peer.name(), name_of(dropout.status),
                                printable(dropout.what())));
      if (dropout.status == Status::missing && !peer.spec().installation.empty()) {
        console.print(fmt::format("  To supply it, {}. TILEMUL_PYTHON names the Python to use.\n",
                                  peer.spec().installation));
      }
    }
  }
  std::erase_if(peers,
                [](const Peer& peer) { return peer.retirement() && peer.spec().source.empty(); });
}

}  // namespace

int race_workloads(const std::vector<Workload>& workloads, std::vector<Peer> peers,
                   Platform& platform, const Conditions& conditions, const Rules& rules,
                   ResultsFolder* folder) {
  Console console;
  const Host hardware = platform.hardware();
  std::string timing = count_of(static_cast<std::size_t>(conditions.threads), "thread");
  if (conditions.on_gpu())
    timing = conditions.on_webgpu() ? "until its queue is empty" : "by device events";
  if (conditions.is_simulated()) timing = "whose times mean nothing";
  console.print(fmt::format("{}, {}, B {}\n", printable(hardware.product), timing,
                            conditions.packed ? "prepared once" : "as an input"));
  start_peers(peers, console);
  if (folder != nullptr) folder->begin(workloads, hardware, conditions, contenders_of(peers));

  bool any_correct = false;
  bool any_failed = false;
  for (const Workload& workload : workloads) {
    const ResultsTable table(workload, peers.size() > 1);
    console.print("\n" + skipped_lines(workload) + settings_lines(workload, conditions) +
                  table.header());
    std::vector<CaseResult> results;
    for (const Case& problem : workload.cases) {
      const CaseResult* earlier =
          folder != nullptr ? folder->find(workload.name, problem) : nullptr;
      console.begin(fmt::format("[{}/{}] {}{}", results.size() + 1, workload.cases.size(),
                                earlier != nullptr ? "saved earlier: " : "", problem.name));
      if (earlier != nullptr) {
        results.push_back(*earlier);
      } else {
        results.push_back(race(problem, peers, platform, conditions, rules,
                               [&](const std::string& step) { console.step(step); }));
        if (folder != nullptr) folder->save(workload.name, results.back());
      }
      console.print(table.rows(results.back()));
      const Status status = results.back().own().status;
      any_correct = any_correct || status == Status::ok;
      any_failed = any_failed || (status != Status::ok && status != Status::no_memory &&
                                  status != Status::unsupported);
    }
    console.print("\n" + summary_lines(workload, results));
  }
  return any_correct && !any_failed ? 0 : kExitFailed;
}

int run_bench(const BenchOptions& options) {
  std::vector<Workload> workloads = load_workloads(options);
  keep_matching(options.filter, workloads);
  apply_settings(options, workloads);
  Context context(options.device);
  context.set_num_threads(options.threads);
  const std::unique_ptr<Platform> platform = platform_of(context);
  Conditions conditions = platform->conditions();
  conditions.device = options.device;
  conditions.threads = context.num_threads();
  conditions.packed = options.packed;
  if (options.plans && !conditions.times_each_call())
    fail("--plans is for a GPU under cuda or hip");
  settle_cold_cases(options.cold, conditions.times_each_call(), workloads);

  // This path stays the running program even if the file is rebuilt during the run.
  std::vector<Peer> peers;
  for (const PeerSpec& spec : roster("/proc/self/exe", options.peers, conditions)) {
    peers.emplace_back(spec, conditions);
  }
  std::optional<ResultsFolder> folder;
  if (!options.out.empty()) {
    folder.emplace(options.out, options.resume      ? Earlier::resume
                                : options.overwrite ? Earlier::overwrite
                                                    : Earlier::refuse);
  }
  return race_workloads(
      workloads, std::move(peers), *platform, conditions,
      {.rounds = options.rounds, .slow_seconds = options.patience, .times_plans = options.plans},
      folder ? &*folder : nullptr);
}

}  // namespace tilemul::bench
