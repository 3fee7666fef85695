// Tells changes from noise. Two runs are minutes or days apart, and a shared machine's speed can
// halve in seconds, so the spread within a run says too little. The probes of the same rounds may
// explain a change away, but never make one or enlarge it. What remains is held against the scatter
// among the suite's cases.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "bench/compare/measurement.hpp"

namespace tilemul::bench {

enum class Finding { same, faster, suspect, slower, broken, mended, untimed };

struct CaseChange {
  const Measurement* before;
  const Measurement* after;
  Finding finding = Finding::untimed;

  // Logarithms of the new time over the old.
  double measured = 0;
  double typical = 0;  // the part of that which the machine's own change does not explain
  double best = 0;     // the same for the best rounds
  double noise = 0;    // half the 95% interval of `typical`, from within the two runs
  double machine = 0;  // what the probes say of the machine, if they can be trusted
};

// One contender in one suite.
struct GroupChange {
  std::string suite;
  std::string contender;
  std::vector<CaseChange> cases;
  std::size_t timed = 0;
  // The means over the timed cases.
  double measured = 0;
  double mean = 0;  // of `typical`
  double machine = 0;
  Finding finding = Finding::same;
  // The same version of another project's library. What it shows is noise, and is not judged.
  bool is_control = false;

  bool regressed() const;
};

// `threshold` is the least change that counts: 0.1 for 10%.
std::vector<GroupChange> judge(const Pairing& pairing, double threshold);

}  // namespace tilemul::bench
