// The messages between the command and a peer: one JSON object a line, one reply to each request.
// docs/peer-protocol.md specifies them.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "bench/files/json.hpp"
#include "bench/operands/operands.hpp"
#include "bench/operands/reference.hpp"
#include "bench/workloads/case.hpp"

namespace tilemul::bench {

inline constexpr int kProtocolVersion = 3;

inline constexpr const char* kHostTimer = "monotonic_clock";
inline constexpr const char* kSimulatedTimer = "simulated";
// WebGPU's: the host's clock, until the GPU is idle. A software adapter counts as simulated.
inline constexpr const char* kQueueTimer = "drained_queue";
inline constexpr const char* kSimulatedQueueTimer = "simulated_drained_queue";

// What all contenders of a run have in common.
struct Conditions {
  std::string device = "cpu";
  int threads = 1;
  bool packed = false;   // B is constant, and may be prepared outside the timed calls
  std::string isa = {};  // tilemul's, which the probes use too
  std::string timer = kHostTimer;
  std::int64_t cache_bytes = 0;  // of a GPU's last level

  bool on_gpu() const { return timer != kHostTimer; }
  bool is_simulated() const { return timer.starts_with(kSimulatedTimer); }
  bool on_webgpu() const { return timer.ends_with(kQueueTimer); }
  // Then the caches can be emptied between calls. Otherwise a cold B comes in copies.
  bool times_each_call() const { return on_gpu() && !on_webgpu(); }
};

// A case as a peer sees it.
struct Task {
  Case problem;
  std::string a_path;
  std::string b_path;
  std::string y_path;
  std::string bias_path;  // if the case has a bias
  Copies b_copies;
  bool packed = false;
  std::int64_t evict_bytes = 0;  // of other memory, which a GPU reads before each call
};

// A peer's answer to "prepare".
struct Route {
  std::string kernel;
  Arithmetic arithmetic;
};

struct Turn {
  std::int64_t warmup = 0;
  std::int64_t calls = 1;
  bool is_checked = false;  // so a device's Y must be the command's, before and after
};

// tilemul's answer to "plans": see gpu/fit.hpp.
using PlanFigures = std::map<std::string, double>;

std::string hello_request(const Conditions& conditions);
std::string prepare_request(const Case& problem, const Operands& operands, bool packed,
                            std::int64_t evict_bytes = 0);
std::string run_request(Turn turn);
std::string release_request();

// These throw InputError.
Task parse_task(const Json& request);
Route parse_route(const Json& reply);

}  // namespace tilemul::bench
