// From a file or a built-in suite to cases. Files are recognised by content, never by name.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "bench/workloads/case.hpp"

namespace tilemul::bench {

struct SkippedEntry {
  std::string name;
  std::string reason;
};

struct Workload {
  std::string name;
  std::vector<Case> cases;
  std::vector<SkippedEntry> skipped;  // entries that we understand but do not run
};

std::vector<std::string> suite_names();

// These throw InputError, with the source, the line or entry, and the cause.

// `source` is a built-in suite, or else a path.
Workload load_workload(const std::string& source);
Workload parse_workload(const std::string& name, std::string_view bytes);

// The case of --shape MxNxK. MXFP4 weights are [N, K] whatever `trans_b` says.
Case shape_case(std::string_view shape, std::string_view dtype, bool trans_b);

}  // namespace tilemul::bench
