// The contenders that the command knows by name, and how each is started.
#pragma once

#include <string>
#include <vector>

#include "bench/race/peer.hpp"

namespace tilemul::bench {

// tilemul, run by the `executable` of this command, and then the named peers. Throws InputError
// for a name that is unknown.
std::vector<PeerSpec> roster(const std::string& executable, const std::vector<std::string>& names,
                             int threads);

}  // namespace tilemul::bench
