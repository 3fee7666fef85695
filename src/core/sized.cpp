#include "core/sized.hpp"

#include <algorithm>
#include <cstring>

#include "core/failure.hpp"

namespace tilemul::core {

void read_sized(const void* given, void* known, std::size_t size, const char* name) {
  constexpr std::size_t kLargestPlausible = 4096;
  std::size_t given_size = 0;
  std::memcpy(&given_size, given, sizeof given_size);
  if (given_size < sizeof given_size || given_size > kLargestPlausible || given_size % 4 != 0) {
    refuse(name, ".size is ", static_cast<std::int64_t>(given_size),
           ", but should be the struct's size: start from its _INIT macro");
  }
  // Later fields are zero by default, so any that is set asks for something this release lacks.
  const auto* bytes = static_cast<const unsigned char*>(given);
  for (std::size_t offset = size; offset < given_size; ++offset) {
    if (bytes[offset] != 0) {
      refuse(name, ".size is ", static_cast<std::int64_t>(given_size),
             " and an option is set that tilemul " TILEMUL_VERSION " does not have");
    }
  }
  std::memcpy(known, given, std::min(given_size, size));
}

}  // namespace tilemul::core
