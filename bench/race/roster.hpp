// The contenders of a run, and how each is started.
#pragma once

#include <string>
#include <vector>

#include "bench/race/peer.hpp"

namespace tilemul::bench {

// Whether a contender of this name is another project's library, and not code under test.
bool is_library(const std::string& name);

// tilemul, run by the `executable` of this command, and then the peers that are given by name or by
// path. Throws InputError for one that is unknown.
std::vector<PeerSpec> roster(const std::string& executable, const std::vector<std::string>& names,
                             const Conditions& conditions);

}  // namespace tilemul::bench
