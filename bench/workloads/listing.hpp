// Collects what a reader finds in one file, and names each entry's faults and omissions.
#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "bench/files/json.hpp"
#include "bench/workloads/workload.hpp"

namespace tilemul::bench {

inline constexpr std::size_t kMaxEntries = 100'000;

class Listing {
 public:
  // Throws Unsupported to skip the entry, and InputError to refuse the file.
  using Read = std::function<Case(const Json& entry)>;

  Listing(std::string path, ListDefaults defaults)
      : workload_{std::move(path), {}, {}}, defaults_(std::move(defaults)) {}

  const std::string& path() const { return workload_.name; }
  const ListDefaults& defaults() {
    workload_.took_defaults = true;
    return defaults_;
  }

  // An entry without a name takes the one that `read` gives its case, or else its number. If
  // it is skipped, it goes by `description`.
  void add(const Json& entry, std::string_view name, const Read& read,
           const std::string& description = "");
  // Each under its "name".
  void add_named(const std::vector<Json>& entries, const Read& read);

  // For a file without lines, whose reader names its own faults.
  void add(Case problem) { workload_.cases.push_back(std::move(problem)); }
  void skip(SkippedEntry entry) { workload_.skipped.push_back(std::move(entry)); }

  // Said once, however often it is noted. Notes on an entry that is then skipped are dropped.
  void note(const std::string& text);

  // Repeats of an entry become one case, with their count.
  Workload finish();

 private:
  Workload workload_;
  ListDefaults defaults_;
};

}  // namespace tilemul::bench
