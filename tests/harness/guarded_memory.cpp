#include "harness/mapping.hpp"
#include "harness/target.hpp"

#include <unistd.h>

#include <algorithm>
#include <stdexcept>

namespace tilemul::test {
namespace {

// Wide enough that an access a whole row too far also faults.
constexpr std::size_t kGuardBytes = 1 << 20;

// NaN in every type, so that a stray read shows in the result.
constexpr std::byte kFiller{0xFF};

std::size_t whole_pages(std::size_t bytes) {
  const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  return (bytes + page - 1) / page * page;
}

class GuardedMemory final : public DeviceMemory {
 public:
  GuardedMemory(std::span<const std::byte> contents, Guard guard, Access access)
      : mapping_(whole_pages(contents.size()) + 2 * kGuardBytes, PROT_NONE) {
    const std::span pages(mapping_.data() + kGuardBytes, whole_pages(contents.size()));
    const std::size_t spare = pages.size() - contents.size();
    used_ = guard == Guard::before ? pages.first(contents.size()) : pages.last(contents.size());
    spare_ = guard == Guard::before ? pages.last(spare) : pages.first(spare);

    mapping_.protect(kGuardBytes, pages.size(), PROT_READ | PROT_WRITE);
    mapping_.populate(kGuardBytes, pages.size());
    std::copy(contents.begin(), contents.end(), used_.data());
    std::fill_n(spare_.data(), spare_.size(), kFiller);
    if (access == Access::read) mapping_.protect(kGuardBytes, pages.size(), PROT_READ);
  }

  std::byte* data() const override { return used_.data(); }

  std::vector<std::byte> fetch() const override {
    if (std::count(spare_.begin(), spare_.end(), kFiller) != std::ssize(spare_)) {
      throw std::runtime_error("memory beside an operand was written");
    }
    return {used_.data(), used_.data() + used_.size()};
  }

 private:
  Mapping mapping_;
  std::span<std::byte> used_;
  std::span<std::byte> spare_;
};

}  // namespace

std::unique_ptr<DeviceMemory> guarded_host_memory(std::span<const std::byte> contents, Guard guard,
                                                  Access access) {
  return std::make_unique<GuardedMemory>(contents, guard, access);
}

}  // namespace tilemul::test
