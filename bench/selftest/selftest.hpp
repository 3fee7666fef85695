// Tells in seconds whether this build computes correctly on this machine. It uses nothing but the
// library and the standard library.
#pragma once

#include <iosfwd>
#include <string>

namespace tilemul::bench {

// Runs every kernel that the device can, and every epilogue, with a line in `log` for each. Returns
// whether all passed. Throws tilemul::Error if the device is absent.
bool selftest(const std::string& device, std::ostream& log);

}  // namespace tilemul::bench
