// How the library's inside reports an error. src/api turns it into a status and a message.
#pragma once

#include <tilemul/tilemul.h>

#include <cstdint>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>

namespace tilemul::core {

class Failure : public std::runtime_error {
 public:
  Failure(tilemul_status status, const std::string& message)
      : std::runtime_error(message), status_(status) {}
  tilemul_status status() const noexcept { return status_; }

 private:
  tilemul_status status_;
};

// A shape or strides, which prints as [2, 3].
using List = std::span<const std::int64_t>;

void append(std::string& text, std::string_view part);
void append(std::string& text, std::int64_t part);
void append(std::string& text, List part);

template <class... Parts>
std::string concat(const Parts&... parts) {
  std::string text;
  (append(text, parts), ...);
  return text;
}

// Out of line and cold, so that a check costs the caller one branch.
template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(tilemul_status status, const Parts&... parts) {
  throw Failure(status, concat(parts...));
}

template <class... Parts>
[[noreturn]] void refuse(const Parts&... parts) {
  fail(TILEMUL_INVALID_ARGUMENT, parts...);
}

}  // namespace tilemul::core
