// The command's handle on one contender. Its process is paused except while it answers a request,
// because a library's idle threads may spin and slow whoever runs next.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>

#include "bench/race/protocol.hpp"
#include "bench/system/process.hpp"

namespace tilemul::bench {

enum class Status {
  ok,
  unsupported,  // the peer declined the case
  no_memory,
  missing,
  failed,  // it reported an error, or broke the protocol
  crashed,
  hung,
  too_slow,
  wrong,
};

const char* name_of(Status status);

// Why a contender is out of a case.
struct Dropout : std::runtime_error {
  Dropout(Status why, const std::string& detail) : std::runtime_error(detail), status(why) {}
  Status status;
};

struct PeerSpec {
  std::string name;
  Command command;
  std::string source = {};  // the file whose content tells one build from another, if there is one
  const char* language = "cpp";
  std::string installation = {};  // how to supply it
};

class Peer {
 public:
  // `patience` is the seconds allowed for each request other than "run".
  Peer(PeerSpec spec, Conditions conditions, double patience = 120)
      : spec_(std::move(spec)), conditions_(std::move(conditions)), patience_(patience) {}

  const PeerSpec& spec() const { return spec_; }
  const std::string& name() const { return spec_.name; }
  const std::string& version() const { return version_; }

  // Set once the peer is out of the whole run: it cannot start, or it keeps hanging.
  const std::optional<Dropout>& retirement() const { return retirement_; }

  // The next four throw Dropout. A process that was lost is started again when next needed.
  void start();
  Route prepare(const Case& problem, const Operands& operands, std::int64_t evict_bytes = 0);
  // The seconds per timed call. A peer that takes over `limit` seconds in all is killed, and
  // drops out as `if_silent`.
  double run(Turn turn, double limit, Status if_silent = Status::hung);
  PlanFigures time_plans();

  // The most memory that its process has held since prepare(), apart from the operands.
  std::int64_t peak_memory() const;

  // Has the peer unmap the operands, by killing it if need be.
  void release();

 private:
  template <class Parse>
  auto ask(const std::string& request, double limit, Status if_silent, Parse parse);

  PeerSpec spec_;
  Conditions conditions_;
  double patience_;
  std::unique_ptr<Process> process_;
  std::string version_;
  std::optional<Dropout> retirement_;
  int hangs_ = 0;
};

}  // namespace tilemul::bench
