// All that a race needs to know of where it runs: how operands get there, how calls are timed, and
// what the hardware can reach. A new kind of device is one more of these.
#pragma once

#include <functional>
#include <memory>
#include <span>

#include <tilemul/tilemul.hpp>

#include "bench/race/protocol.hpp"
#include "bench/system/host.hpp"

namespace tilemul::bench {

// Some of the host's memory, where the device can use it. The CPU uses it as it is.
class Mirror {
 public:
  explicit Mirror(std::span<std::byte> host) : host_(host) {}
  virtual ~Mirror() = default;

  virtual std::byte* data() const { return host_.data(); }
  virtual void to_device() const {}
  virtual void to_host() const {}

 protected:
  std::span<std::byte> host() const { return host_; }

 private:
  std::span<std::byte> host_;
};

// Per second. The first is in the case's operation_unit().
struct Ceilings {
  double flops = 0;
  double bandwidth = 0;
};

class Platform {
 public:
  explicit Platform(Context context) : context_(std::move(context)) {}
  virtual ~Platform() = default;

  const Context& context() const { return context_; }
  virtual Host hardware() const = 0;
  // With the instruction set, the timer and the cache filled in.
  virtual Conditions conditions() const = 0;

  // It starts as a copy.
  virtual std::unique_ptr<Mirror> mirror(std::span<std::byte> host) const = 0;

  // The seconds of the turn's timed calls in all. call(n) makes n of them.
  virtual double time(Turn turn, std::int64_t evict_bytes,
                      const std::function<void(std::int64_t)>& call) = 0;

  virtual Ceilings probe(const Case& problem, const Operands& operands, double seconds) = 0;

 private:
  Context context_;
};

std::unique_ptr<Platform> cpu_platform(const Context& context);
std::unique_ptr<Platform> gpu_platform(const Context& context);
std::unique_ptr<Platform> webgpu_platform(const Context& context);

inline std::unique_ptr<Platform> platform_of(const Context& context) {
  switch (context.device().type) {
    case TILEMUL_DEVICE_CPU: return cpu_platform(context);
    case TILEMUL_DEVICE_WEBGPU: return webgpu_platform(context);
    default: return gpu_platform(context);
  }
}

}  // namespace tilemul::bench
