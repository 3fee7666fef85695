// From a file or a built-in suite to cases. A file's format is recognised by its content.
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
  std::vector<SkippedEntry> skipped;    // entries that we understand but do not run
  std::vector<std::string> notes = {};  // what was assumed, or left out of entries that do run
  bool took_defaults = false;           // its format lets the options give a type or a layout
};

// What the options say, for the lists that do not.
struct ListDefaults {
  std::string dtype;  // may be empty
  bool trans_b = false;
};

std::vector<std::string> suite_names();

// These throw InputError, with the source, the line and the cause.

// `source` is a built-in suite, or else a path.
Workload load_workload(const std::string& source, const ListDefaults& defaults = {});
Workload parse_workload(const std::string& name, std::string_view bytes,
                        const ListDefaults& defaults = {});

void check_dtype_option(std::string_view dtype);

// The case of --shape MxNxK. Quantised weights are [N, K] whatever `trans_b` says.
Case shape_case(std::string_view shape, std::string_view dtype, bool trans_b);

}  // namespace tilemul::bench
