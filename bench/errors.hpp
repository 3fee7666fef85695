#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <utility>

namespace tilemul::bench {

// A file, an option or a message is not what it should be. Callers add where it came from.
struct InputError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// An entry makes sense, but is not something that we run. The others go on without it.
struct Unsupported : std::runtime_error {
  using std::runtime_error::runtime_error;
};

template <class Exception = InputError, class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw Exception(fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace tilemul::bench
