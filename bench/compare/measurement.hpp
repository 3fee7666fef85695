// What `compare` needs of a record, whoever wrote it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "bench/race/statistics.hpp"
#include "bench/records/record.hpp"

namespace tilemul::bench {

// In seconds.
struct Timing {
  double typical = 0;  // the record's primary statistic
  std::optional<double> best;
  std::optional<Interval> interval;
};

// How fast the machine was during a run of ours, by the probes that took turns with it.
struct Pace {
  std::string basis;  // paces can be compared only if this is the same
  Samples times;      // these three have a figure for each round
  Samples flops;
  Samples bandwidth;
  double computing = 0;  // the part of the case's roofline time that is arithmetic
};

struct Measurement {
  Record record;
  std::string name;
  std::string contender;  // empty in other people's records
  std::string product;    // the same for the same product, whichever tool recorded it
  std::string status;     // KernelIndex's
  std::optional<Timing> timing;
  std::optional<Pace> pace = std::nullopt;
  std::string suite = {};
  std::string outline = {};  // its type and shape, if they are known

  std::string digest(const char* part) const { return record.run.at("spec").text_or(part, ""); }
};

// All runs in a file or a folder. Throws InputError, also if there are none.
std::vector<Measurement> load_measurements(const std::string& path);

// Pairs point into the two lists.
struct Pairing {
  std::vector<std::pair<const Measurement*, const Measurement*>> pairs;
  std::vector<const Measurement*> only_before;
  std::vector<const Measurement*> only_after;
};
Pairing pair_up(const std::vector<Measurement>& before, const std::vector<Measurement>& after);

}  // namespace tilemul::bench
