// Counts every request for memory in this process, on any thread, the shared library's included.
#pragma once

#include <cstddef>
#include <functional>

namespace tilemul::test {

struct Allocations {
  std::size_t count = 0;
  std::size_t bytes = 0;
};

Allocations allocations_during(const std::function<void()>& action);

}  // namespace tilemul::test
