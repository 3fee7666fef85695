#pragma once

#include <cstdlib>

namespace tilemul::bench {

// The command that was built with the tests, unless the variable names another, such as a sanitized
// one.
inline const char* command_path() {
  const char* other = std::getenv("TILEMUL_COMMAND");
  return other != nullptr ? other : TILEMUL_COMMAND;
}

}  // namespace tilemul::bench
