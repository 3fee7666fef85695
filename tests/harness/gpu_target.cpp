#include "harness/gpu_target.hpp"

#include <algorithm>
#include <cstdlib>
#include <stdexcept>

#include "api/gpu_support.hpp"

namespace tilemul::test {
namespace {

// Margins of NaN take the place of guard pages: a stray read shows in the result, and a stray
// write in the margin. As on the host, the guarded end of the contents is the aligned one.
class MarginedMemory final : public DeviceMemory {
 public:
  MarginedMemory(const Context& context, std::span<const std::byte> contents, Guard guard)
      : start_(kMargin + (guard == Guard::after ? -contents.size() % kMargin : 0)),
        size_(contents.size()),
        buffer_(context, with_margins(contents)) {}

  std::byte* data() const override { return buffer_.data() + start_; }

  std::vector<std::byte> fetch() const override {
    const std::vector<std::byte> all = buffer_.fetch();
    const std::span bytes(all);
    for (const auto margin : {bytes.first(start_), bytes.last(kMargin)}) {
      if (std::ranges::count(margin, kFiller) != std::ssize(margin)) {
        throw std::runtime_error("memory beside an operand was written");
      }
    }
    return {all.data() + start_, all.data() + start_ + size_};
  }

 private:
  static constexpr std::size_t kMargin = 4096;
  static constexpr std::byte kFiller{0xFF};

  std::vector<std::byte> with_margins(std::span<const std::byte> contents) const {
    std::vector bytes(start_ + size_ + kMargin, kFiller);
    std::ranges::copy(contents, bytes.data() + start_);
    return bytes;
  }

  std::size_t start_;
  std::size_t size_;
  support::DeviceBuffer buffer_;
};

template <int DeviceType>
std::unique_ptr<DeviceMemory> place_on_gpu(std::span<const std::byte> contents, Guard guard,
                                           Access) {
  constexpr std::array kNames{"cpu", "cuda:0", "hip:0", "webgpu"};
  const Context context(kNames[DeviceType]);
  return std::make_unique<MarginedMemory>(context, contents, guard);
}

}  // namespace

std::vector<std::string> gpu_target_names() {
  std::vector<std::string> names;
  for (const std::string& device : support::gpu_devices()) {
    if (device == "cuda:0") names.insert(names.end(), {"cuda", "cuda_baseline"});
    if (device == "hip:0") names.emplace_back("hip");
  }
  // Any machine may have a software adapter, and every test program would then start one.
  if (std::getenv("TILEMUL_TEST_WEBGPU") != nullptr) names.emplace_back("webgpu");
  return names;
}

Target gpu_target(const std::string& name) {
  if (name == "webgpu") {
    // A subnormal may be flushed before an activation multiplies it by up to 128.
    return {name, Context(name), place_on_gpu<TILEMUL_DEVICE_WEBGPU>, {QuantizeA::none}, 0x1p-119};
  }
  if (name == "hip") return {name, Context("hip:0"), place_on_gpu<TILEMUL_DEVICE_HIP>};
  const Context context("cuda:0");
  return {name, name == "cuda" ? context : support::baseline_gpu_context(context),
          place_on_gpu<TILEMUL_DEVICE_CUDA>};
}

}  // namespace tilemul::test
