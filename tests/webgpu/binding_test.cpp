// What WebGPU's bindings and grids make hard: operands that share a buffer, and ones that are too
// large.
#include "api/webgpu_support.hpp"
#include "harness/call.hpp"
#include "harness/gpu_target.hpp"
#include "harness/mxfp4_regimes.hpp"
#include "harness/random_product.hpp"
#include "harness/regimes.hpp"

#include <numeric>

namespace tilemul::test {
namespace {

// All of a call's operands, one straight after another, as in a host's arena.
class ArenaMemory final : public DeviceMemory {
 public:
  ArenaMemory(std::span<const std::byte> contents, std::size_t alignment) : size_(contents.size()) {
    if (users++ == 0) used = 0;
    start_ = (used + alignment - 1) / alignment * alignment;
    used = start_ + size_;
    arena().write(contents, start_);
  }
  ~ArenaMemory() override { --users; }
  ArenaMemory(const ArenaMemory&) = delete;
  ArenaMemory& operator=(const ArenaMemory&) = delete;

  std::byte* data() const override { return arena().data() + start_; }

  std::vector<std::byte> fetch() const override {
    std::vector<std::byte> bytes(size_);
    arena().read(bytes, start_);
    return bytes;
  }

 private:
  static const webgpu::Buffer& arena() {
    static const auto& buffer = *new webgpu::Buffer(Context("webgpu"), 8 << 20);
    return buffer;
  }

  static inline int users = 0;
  static inline std::size_t used = 0;
  std::size_t start_;
  std::size_t size_;
};

template <std::size_t Alignment>
Target in_an_arena() {
  Target target = gpu_target("webgpu");
  target.place = [](std::span<const std::byte> contents, Guard,
                    Access) -> std::unique_ptr<DeviceMemory> {
    return std::make_unique<ArenaMemory>(contents, Alignment);
  };
  return target;
}

Target with_limits(std::int64_t binding_bytes, std::int64_t workgroups = 65535) {
  Target target = gpu_target("webgpu");
  target.context = support::webgpu_context(
      target.context, {.binding_bytes = binding_bytes, .workgroups_per_axis = workgroups});
  return target;
}

Product any_product(std::uint64_t seed) {
  Random random(seed);
  const bool is_quantized = random.one_in(4);
  const Sizes sizes{random_batch(random, 2, 3), extent(random, 1, 40), extent(random, 1, 150),
                    is_quantized ? 32 * random.between(1, 20) : extent(random, 1, 600)};
  Product product = random_product(random, sizes, is_quantized ? DType::mxfp4 : DType::f32);
  product.quantize_a = QuantizeA::none;
  return product;
}

TEST(WebGpuBindings, OperandsMayShareOneBuffer) {
  Product product = with_epilogue(make_product({"vectors", 1, 4, 36, 44}, Values::integers));
  for (const Target& target : {in_an_arena<256>(), in_an_arena<16>()}) {
    EXPECT_TRUE(is_correct(target, product));
  }
  for (const std::uint64_t seed : seeds(100)) {
    const Target target = seed % 2 == 0 ? in_an_arena<256>() : in_an_arena<1>();
    ASSERT_TRUE(is_correct(target, any_product(seed))) << "seed " << seed;
  }
}

// Each word of the buffer holds one element of A and one of Y.
TEST(WebGpuBindings, AnInputMayInterleaveWithY) {
  const Target target = gpu_target("webgpu");
  const Product product = make_product({"square", 1, 9, 9, 9}, Values::integers, DType::bf16);
  std::vector<std::uint16_t> halves(2 * 81);
  for (int i = 0; i < 81; ++i) halves[2 * i] = encode(DType::bf16, product.a.values[i]);
  const webgpu::Buffer both(target.context, std::as_bytes(std::span(halves)));
  const auto view = [&](int first) {
    return View(both.data() + 2 * first, DType::bf16, {9, 9}, {18, 2}, target.context.device());
  };
  matmul(target.context, view(0), Operand(target, product.b).view(), view(1));
  both.read(std::as_writable_bytes(std::span(halves)));
  const Reference expected = reference(product);
  for (int i = 0; i < 81; ++i) {
    EXPECT_EQ(decode(DType::bf16, halves[2 * i]), product.a.values[i]);
    EXPECT_EQ(decode(DType::bf16, halves[2 * i + 1]), expected.values[i]);
  }
}

TEST(WebGpuBindings, ProductsAreCutToFitSmallLimits) {
  for (const std::uint64_t seed : seeds(100)) {
    ASSERT_TRUE(is_correct(with_limits(seed % 2 == 0 ? 16384 : 65536, 3), any_product(seed)))
        << "seed " << seed;
  }
}

TEST(WebGpuBindings, ConversionsAreCutToFitSmallLimits) {
  const Target target = with_limits(1024, 2);
  Random random(1);
  const Array values = random.reals({2, 144, 320}, DType::f32);
  for (const mxfp4::Layout layout : kMxfp4Layouts) {
    const auto to = Mxfp4Operand::awaiting(target, quantized(values), {layout});
    mxfp4::quantize(target.context, Operand(target, values).view(), to.view());
    EXPECT_TRUE(to.is_as_awaited()) << name_of(layout);
  }
  const Array floats = random.reals({2, 21, 170}, DType::f32);
  const Operand unpacked(target, floats.shape, floats.type);
  unpack(target.context, pack(target.context, Operand(target, floats).view()), unpacked.view());
  EXPECT_TRUE(same_bits(unpacked.fetch(), floats));
}

TEST(WebGpuBindings, CuttingTheGridChangesNoBit) {
  const Product product = make_product({"split", 2, 7, 131, 1100}, Values::reals);
  EXPECT_TRUE(
      same_bits(run(with_limits(128 << 20, 1), product), run(with_limits(128 << 20), product)));
}

TEST(WebGpuBindings, WhatNoCutFitsIsRefusedBeforeAnythingIsWritten) {
  const Call call(with_limits(1024), make_product({"deep", 1, 1, 200, 100}, Values::integers));
  EXPECT_TRUE(is_refused([&] { call.run(); }, {"100 parts", "1024"}));
  EXPECT_TRUE(call.y().untouched());
}

TEST(WebGpuBindings, TooManyDispatchesAreRefusedBeforeAnythingIsWritten) {
  const Call call(with_limits(128 << 20, 1),
                  make_product({"batch", 16385, 1, 1, 33}, Values::integers));
  EXPECT_TRUE(is_refused([&] { call.run(); }, {"16384"}));
  EXPECT_TRUE(call.y().untouched());
}

// No two of these axes merge, and a dispatch for each place on the first would be too many.
TEST(WebGpuBindings, ALongOuterBatchAxisIsNoLoopOverDispatches) {
  Random random(1);
  EXPECT_TRUE(is_correct(gpu_target("webgpu"), {.a = random.integers({17000, 1, 2, 1, 1, 1}),
                                                .b = random.integers({17000, 2, 1, 2, 1, 1})}));
}

TEST(WebGpuBindings, AnOperandMustLieInItsBuffer) {
  const Context context("webgpu");
  const webgpu::Buffer input(context, 64);
  const webgpu::Buffer output(context, 64);
  const View a = input.view(DType::f32, {4, 4});
  const View y = output.view(DType::f32, {4, 4});
  const auto refuses = [&](const View& b, std::initializer_list<std::string_view> phrases) {
    return is_refused([&] { matmul(context, a, b, y); }, phrases);
  };
  EXPECT_TRUE(refuses(input.view(DType::f32, {4, 4}, {5, 1}), {"b", "byte 75", "64"}));
  EXPECT_TRUE(refuses(input.view(DType::f32, {4, 4}, {-4, 1}), {"b", "byte -48"}));
  std::array<float, 16> on_host{};
  EXPECT_TRUE(refuses({on_host.data(), {4, 4}, {}, context.device()}, {"b", "buffer"}));
  EXPECT_TRUE(refuses({on_host.data(), {4, 4}}, {"b", "cpu", "webgpu:0"}));
  const std::int64_t huge = std::int64_t{1} << 31;
  EXPECT_TRUE(is_refused(
      [&] {
        matmul(context, input.view(DType::f32, {4, huge}, {0, 0}),
               input.view(DType::f32, {huge, 4}, {0, 0}), y);
      },
      {"2147483648", "2^31"}));
}

// Random sizes are seldom whole quads, so the conformance tests mostly move elements.
TEST(WebGpuBindings, WholeQuadsInEveryOrderAndType) {
  const Target target = gpu_target("webgpu");
  for (const std::uint64_t seed : seeds(100)) {
    Random random(seed);
    const std::int64_t m = random.one_in(2) ? random.between(1, 16) : 4 * random.between(5, 40);
    const DType type = random.pick(kTypes);
    Product product = make_product(
        {"quads", random.between(1, 2), m, 4 * random.between(5, 40), 4 * random.between(9, 160)},
        Values::integers, type);
    product.trans_a = random.one_in(3);
    product.trans_b = random.one_in(2);
    product.packed = random.one_in(3);
    product.in_place = random.one_in(3);
    if (product.trans_a) product.a = transposed(product.a);
    if (product.trans_b) product.b = transposed(product.b);
    if (product.in_place) product.bias = random.integers(reference_shape(product), type);
    ASSERT_TRUE(is_correct(target, product)) << "seed " << seed;
  }
}

}  // namespace
}  // namespace tilemul::test
