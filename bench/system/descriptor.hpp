#pragma once

#include <unistd.h>

#include <cerrno>
#include <string>
#include <system_error>
#include <utility>

namespace tilemul::bench {

[[noreturn]] inline void throw_errno(const std::string& action) {
  throw std::system_error(errno, std::generic_category(), action);
}

// Owns a file descriptor.
class Descriptor {
 public:
  Descriptor() = default;
  // Takes the result of a system call, and throws if that failed.
  Descriptor(int number, const char* action) : number_(number) {
    if (number < 0) throw_errno(action);
  }
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor() {
    if (number_ >= 0) close(number_);
  }

  int get() const { return number_; }

 private:
  int number_ = -1;
};

}  // namespace tilemul::bench
