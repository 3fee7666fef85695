// NVIDIA's and AMD's GPUs.
#include "bench/platforms/device.hpp"

namespace tilemul::bench {
namespace {

class GpuPlatform final : public DevicePlatform {
 public:
  explicit GpuPlatform(const Context& context)
      : DevicePlatform(context), gpu_(support::gpu_info(context)) {
    // The simulator runs for minutes where hardware takes a millisecond.
    if (is_simulated()) gpu_.cache_bytes = 1024;
  }

  Host hardware() const override {
    return described_as(is_amd() ? "amd" : "nvidia", gpu_.model, gpu_.architecture);
  }

  Conditions conditions() const override {
    const char* timer = is_amd() ? "hip_events" : "cuda_events";
    return {.isa = gpu_.architecture,
            .timer = is_simulated() ? kSimulatedTimer : timer,
            .cache_bytes = gpu_.cache_bytes};
  }

  double time(Turn turn, std::int64_t evict_bytes,
              const std::function<void(std::int64_t)>& call) override {
    // With one row, AMD's kernels would ask for lines that are not to be kept.
    constexpr std::int64_t kRows = 16;
    const Ballast* evictor = nullptr;
    if (evict_bytes > 0) {
      evictor =
          &evictors_.try_emplace(evict_bytes, context(), Type::f32, reading(kRows, evict_bytes))
               .first->second;
    }
    const auto evict = [&] {
      if (evictor != nullptr) evictor->run();
    };
    return support::time_laps(context(), turn.warmup, turn.calls, evict, [&] { call(1); });
  }

 private:
  std::int64_t probe_side() const override { return is_simulated() ? 32 : 4096; }
  std::int64_t probe_bytes() const override { return 16 * gpu_.cache_bytes; }
  bool is_amd() const { return context().device().type == TILEMUL_DEVICE_HIP; }
  // The tests' stand-ins for the vendors' drivers say so in the name.
  bool is_simulated() const { return gpu_.model.starts_with("simulated"); }

  support::GpuInfo gpu_;
  std::map<std::int64_t, Ballast> evictors_;
};

}  // namespace

std::unique_ptr<Platform> gpu_platform(const Context& context) {
  return std::make_unique<GpuPlatform>(context);
}

}  // namespace tilemul::bench
