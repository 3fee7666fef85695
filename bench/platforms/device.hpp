// What all GPUs have in common: operands are copied there, and tilemul's own kernels find the
// ceilings.
#pragma once

#include <map>

#include "api/gpu_support.hpp"
#include "bench/platforms/platform.hpp"

namespace tilemul::bench {

// A product whose values do not matter. It reads memory, or finds a ceiling.
class Ballast {
 public:
  Ballast(const Context& context, Type type, GemmSize size);

  void run() const;
  // Multiplying zeros takes less power, and so runs at a higher clock.
  void randomize() const;

 private:
  Context context_;
  Type type_;
  GemmSize size_;
  support::DeviceBuffer a_;
  support::DeviceBuffer b_;
  support::DeviceBuffer y_;
};

class DevicePlatform : public Platform {
 public:
  using Platform::Platform;

  std::unique_ptr<Mirror> mirror(std::span<std::byte> host) const override;
  // A GPU keeps its speed, so each ceiling is measured once.
  Ceilings probe(const Case& problem, const Operands& operands, double seconds) override;

 protected:
  // Of the square product that finds the ceiling of arithmetic.
  virtual std::int64_t probe_side() const = 0;
  // Far more than the caches hold.
  virtual std::int64_t probe_bytes() const = 0;

  GemmSize reading(std::int64_t rows, std::int64_t bytes) const {
    return {rows, bytes / (probe_side() * size_of(Type::f32)), probe_side()};
  }
  Host described_as(const std::string& vendor, const std::string& product,
                    const std::string& architecture) const;

 private:
  double seconds_of(const Ballast& ballast);

  std::map<bool, double> flops_;
  double bandwidth_ = 0;
};

}  // namespace tilemul::bench
