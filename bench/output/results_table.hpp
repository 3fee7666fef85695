// The text that `tilemul bench` prints. Each function returns whole lines.
#pragma once

#include <cstddef>
#include <span>
#include <string>

#include "bench/race/race.hpp"
#include "bench/workloads/workload.hpp"

namespace tilemul::bench {

// Its columns are fixed at the start, so that each case can be printed as it finishes.
class ResultsTable {
 public:
  ResultsTable(const Workload& workload, bool has_peers);

  std::string header() const;
  std::string rows(const CaseResult& result) const;

 private:
  std::string start_of_row(const std::string& name, std::string_view shape) const;

  std::size_t name_width_;
  std::size_t shape_width_ = 0;
  bool has_peers_;
};

// How many cases were correct, and tilemul's standing against the peers.
std::string summary_lines(const Workload& workload, std::span<const CaseResult> results);

// What the cases' names do not say: MXFP4's layout, what becomes of A, and whether B is cold.
std::string settings_lines(const Workload& workload, const Conditions& conditions);

// The reader's notes, and a line for each reason why entries are not run.
std::string skipped_lines(const Workload& workload);

}  // namespace tilemul::bench
