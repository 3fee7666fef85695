#include "harness/mapping.hpp"
#include "harness/target.hpp"

#include <unistd.h>

#include <algorithm>
#include <stdexcept>
#include <thread>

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

// Inaccessible pages with a guard on each side. To map them and fault them in costs more than most
// products, above all under the thread sanitizer, so small rooms are used again.
class Room {
 public:
  explicit Room(std::size_t bytes) : is_small_(bytes <= kSmallBytes) {
    if (is_reusable() && !vacant().empty()) {
      mapping_ = std::move(vacant().back());
      vacant().pop_back();
    } else {
      mapping_ =
          std::make_unique<Mapping>(std::max(bytes, kSmallBytes) + 2 * kGuardBytes, PROT_NONE);
    }
  }
  Room(const Room&) = delete;
  Room& operator=(const Room&) = delete;
  ~Room() {
    if (is_reusable() && mprotect(mapping_->data() + kGuardBytes, kSmallBytes, PROT_NONE) == 0)
      vacant().push_back(std::move(mapping_));
  }

  const Mapping* operator->() const { return mapping_.get(); }

 private:
  static constexpr std::size_t kSmallBytes = 1 << 20;

  // Only on the main thread: a lock would order the tests' threads, and so hide their races.
  bool is_reusable() const { return is_small_ && std::this_thread::get_id() == kMainThread; }

  static std::vector<std::unique_ptr<Mapping>>& vacant() {
    static auto& mappings = *new std::vector<std::unique_ptr<Mapping>>;
    return mappings;
  }

  static inline const std::thread::id kMainThread = std::this_thread::get_id();
  bool is_small_;
  std::unique_ptr<Mapping> mapping_;
};

class GuardedMemory final : public DeviceMemory {
 public:
  GuardedMemory(std::span<const std::byte> contents, Guard guard, Access access)
      : room_(whole_pages(contents.size())) {
    const std::span pages(room_->data() + kGuardBytes, whole_pages(contents.size()));
    const std::size_t spare = pages.size() - contents.size();
    used_ = guard == Guard::before ? pages.first(contents.size()) : pages.last(contents.size());
    spare_ = guard == Guard::before ? pages.last(spare) : pages.first(spare);

    room_->protect(kGuardBytes, pages.size(), PROT_READ | PROT_WRITE);
    room_->populate(kGuardBytes, pages.size());
    std::copy(contents.begin(), contents.end(), used_.data());
    std::fill_n(spare_.data(), spare_.size(), kFiller);
    if (access == Access::read) room_->protect(kGuardBytes, pages.size(), PROT_READ);
  }

  std::byte* data() const override { return used_.data(); }

  std::vector<std::byte> fetch() const override {
    if (std::count(spare_.begin(), spare_.end(), kFiller) != std::ssize(spare_)) {
      throw std::runtime_error("memory beside an operand was written");
    }
    return {used_.data(), used_.data() + used_.size()};
  }

 private:
  Room room_;
  std::span<std::byte> used_;
  std::span<std::byte> spare_;
};

}  // namespace

std::unique_ptr<DeviceMemory> guarded_host_memory(std::span<const std::byte> contents, Guard guard,
                                                  Access access) {
  return std::make_unique<GuardedMemory>(contents, guard, access);
}

}  // namespace tilemul::test
