// The JSON formats. To add one, write its Reader in a file of its own and list it in workload.cpp.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "bench/workloads/case.hpp"
#include "bench/workloads/json.hpp"

namespace tilemul::bench {

struct Reader {
  // The document's entries, or nothing if it is of another format.
  std::optional<std::vector<Json>> (*entries)(const Json& document);
  // Empty if the entry has none.
  std::string (*name)(const Json& entry);
  // All but the name. Throws Unsupported to skip the entry, and InputError to refuse the file.
  Case (*read)(const Json& entry, const Json& document);
};

extern const Reader kOperatorFile;
extern const Reader kDashboardList;
extern const Reader kKernelIndexRecord;
extern const Reader kLayerList;
extern const Reader kAttentionList;

// The document itself or the items of a list, provided that one of them is an object that `fits`.
std::optional<std::vector<Json>> one_or_many(const Json& document, bool (*fits)(const Json&));

}  // namespace tilemul::bench
