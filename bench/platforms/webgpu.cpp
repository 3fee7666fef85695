// Any GPU, through WebGPU. No other library lets its timestamps be read, so all contenders are
// timed on the host's clock, from an idle queue until it is idle again.
#include <chrono>

#include "api/webgpu_support.hpp"
#include "bench/platforms/device.hpp"

namespace tilemul::bench {
namespace {

class WebGpuPlatform final : public DevicePlatform {
 public:
  explicit WebGpuPlatform(const Context& context)
      : DevicePlatform(context), adapter_(support::webgpu_adapter(context)), word_(context, 4) {}

  Host hardware() const override {
    return described_as(adapter_.vendor, adapter_.name, architecture());
  }

  Conditions conditions() const override {
    return {.isa = architecture(),
            .timer = adapter_.is_software ? kSimulatedQueueTimer : kQueueTimer};
  }

  // Cold weights come in copies here, so nothing is evicted.
  double time(Turn turn, std::int64_t /*evict_bytes*/,
              const std::function<void(std::int64_t)>& call) override {
    call(turn.warmup);
    wait();
    const auto start = std::chrono::steady_clock::now();
    call(turn.calls);
    wait();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }

 private:
  std::int64_t probe_side() const override { return adapter_.is_software ? 64 : 2048; }
  std::int64_t probe_bytes() const override { return adapter_.is_software ? 1 << 16 : 256 << 20; }
  std::string architecture() const { return "webgpu-" + adapter_.interface; }

  // By reading a word back, as a peer has to.
  void wait() const { word_.fetch(); }

  webgpu::Adapter adapter_;
  support::DeviceBuffer word_;
};

}  // namespace

std::unique_ptr<Platform> webgpu_platform(const Context& context) {
  return std::make_unique<WebGpuPlatform>(context);
}

}  // namespace tilemul::bench
