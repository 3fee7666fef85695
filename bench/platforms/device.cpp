#include "bench/platforms/device.hpp"

#include <random>

namespace tilemul::bench {
namespace {

class DeviceMirror final : public Mirror {
 public:
  DeviceMirror(const Context& context, std::span<std::byte> host)
      : Mirror(host), buffer_(context, host) {}

  std::byte* data() const override { return buffer_.data(); }
  void to_device() const override { buffer_.upload(host().data()); }
  void to_host() const override { buffer_.download(host().data()); }

 private:
  support::DeviceBuffer buffer_;
};

}  // namespace

Ballast::Ballast(const Context& context, Type type, GemmSize size)
    : context_(context),
      type_(type),
      size_(size),
      a_(context, size.m * size.k * size_of(type)),
      b_(context, size.n * size.k * size_of(type)),
      y_(context, size.m * size.n * size_of(type)) {}

void Ballast::run() const {
  const auto view = [&](const support::DeviceBuffer& buffer, const Dims& shape) {
    return View(buffer.data(), static_cast<DType>(type_), shape, {}, context_.device());
  };
  matmul(context_, view(a_, {size_.m, size_.k}), view(b_, {size_.n, size_.k}),
         view(y_, {size_.m, size_.n}), {.trans_b = true});
}

void Ballast::randomize() const {
  std::vector<std::uint16_t> halves(std::max(size_.m, size_.n) * size_.k * size_of(type_) / 2);
  std::minstd_rand random;
  for (std::uint16_t& half : halves) half = (random() & 0x80FF) | 0x3F00;  // near 1 or -1
  a_.upload(reinterpret_cast<const std::byte*>(halves.data()));
  b_.upload(reinterpret_cast<const std::byte*>(halves.data()));
}

std::unique_ptr<Mirror> DevicePlatform::mirror(std::span<std::byte> host) const {
  return std::make_unique<DeviceMirror>(context(), host);
}

Host DevicePlatform::described_as(const std::string& vendor, const std::string& product,
                                  const std::string& architecture) const {
  Host host = this_host();
  host.vendor = vendor;
  host.product = product;
  host.architecture = architecture;
  host.count = 1;
  host.memory_bytes = 0;
  return host;
}

double DevicePlatform::seconds_of(const Ballast& ballast) {
  constexpr Turn kTurn{.warmup = 1, .calls = 4};
  const auto run = [&](std::int64_t times) {
    for (std::int64_t i = 0; i < times; ++i) ballast.run();
  };
  return time(kTurn, 0, run) / kTurn.calls;
}

Ceilings DevicePlatform::probe(const Case& problem, const Operands& /*operands*/,
                               double /*seconds*/) {
  const bool has_16_bits =
      problem.b.is_quantized() || (problem.a.type == problem.b.type && problem.a.type != Type::f32);
  double& flops = flops_[has_16_bits];
  if (flops == 0) {
    const std::int64_t side = probe_side();
    const Ballast square(context(), has_16_bits ? Type::bf16 : Type::f32, {side, side, side});
    square.randomize();
    flops = static_cast<double>(2 * side * side * side) / seconds_of(square);
  }
  if (bandwidth_ == 0) {
    bandwidth_ = static_cast<double>(probe_bytes()) /
                 seconds_of(Ballast(context(), Type::f32, reading(1, probe_bytes())));
  }
  return {flops, bandwidth_};
}

}  // namespace tilemul::bench
