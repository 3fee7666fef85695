// A program with its own device, buffers and command encoders.
#include <tilemul/webgpu.hpp>

#include "api/webgpu_support.hpp"
#include "harness/call.hpp"
#include "harness/gpu_target.hpp"
#include "harness/mxfp4_regimes.hpp"
#include "harness/regimes.hpp"

#include <dlfcn.h>
#include <gmock/gmock.h>
#include <webgpu.h>

#include <cstdlib>

namespace tilemul::test {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;

void* find_function(const char* name) {
  static void* const library = dlopen(std::getenv("TILEMUL_WEBGPU_LIBRARY"), RTLD_NOW);
  return dlsym(library, name);
}

#define WGPU(name) reinterpret_cast<WGPUProc##name>(find_function("wgpu" #name))

// To the second context, the first one's device is the program's.
class WebGpuHost : public ::testing::Test {
 protected:
  WebGpuHost() {
    EXPECT_EQ(tilemul_webgpu_device(Context("webgpu").handle(), &host_.instance, &host_.device),
              TILEMUL_OK);
    host_.find_function = find_function;
    context_ = webgpu::adopt(host_);
  }

  WGPUDevice device() const { return static_cast<WGPUDevice>(host_.device); }

  WGPUBuffer make_buffer(std::uint64_t bytes, WGPUBufferUsage usage = WGPUBufferUsage_Storage |
                                                                      WGPUBufferUsage_CopySrc |
                                                                      WGPUBufferUsage_CopyDst) {
    WGPUBufferDescriptor descriptor{};
    descriptor.usage = usage;
    descriptor.size = bytes;
    WGPUBuffer buffer = WGPU(DeviceCreateBuffer)(device(), &descriptor);
    buffers_.emplace_back(buffer, WGPU(BufferRelease));
    return buffer;
  }

  webgpu::Buffer holding(const std::vector<float>& values) {
    webgpu::Buffer buffer = webgpu::Buffer::of(context_, make_buffer(4 * values.size()));
    buffer.write(std::as_bytes(std::span(values)));
    return buffer;
  }

  static std::vector<float> read(const webgpu::Buffer& buffer, std::size_t count) {
    std::vector<float> values(count);
    buffer.read(std::as_writable_bytes(std::span(values)));
    return values;
  }

  void submit(WGPUCommandEncoder encoder) const {
    WGPUCommandBuffer commands = WGPU(CommandEncoderFinish)(encoder, nullptr);
    WGPUQueue queue = WGPU(DeviceGetQueue)(device());
    WGPU(QueueSubmit)(queue, 1, &commands);
    WGPU(QueueRelease)(queue);
    WGPU(CommandBufferRelease)(commands);
    WGPU(CommandEncoderRelease)(encoder);
  }

  webgpu::Host host_ = TILEMUL_WEBGPU_HOST_INIT;
  Context context_;
  std::vector<std::shared_ptr<WGPUBufferImpl>> buffers_;
};

TEST_F(WebGpuHost, CallsWaitInItsEncoderWithParametersOfTheirOwn) {
  // So deep that each call goes through the scratch memory that all share.
  const webgpu::Buffer ones = holding(std::vector(4096, 1.0F));
  const std::array results{holding({0}), holding({0}), holding({0})};
  const auto multiply = [&](int which, float alpha, void* encoder) {
    const View line = ones.view(DType::f32, {4096});
    matmul(context_, line, line, results[which].view(DType::f32, {}),
           {.alpha = alpha, .stream = encoder});
  };
  WGPUCommandEncoder encoder = WGPU(DeviceCreateCommandEncoder)(device(), nullptr);
  multiply(0, 1, encoder);
  multiply(1, 2, nullptr);
  multiply(2, 3, encoder);
  EXPECT_THAT(read(results[0], 1), ElementsAre(0));
  EXPECT_THAT(read(results[1], 1), ElementsAre(8192));
  submit(encoder);
  EXPECT_THAT(read(results[0], 1), ElementsAre(4096));
  EXPECT_THAT(read(results[2], 1), ElementsAre(12288));
}

int live_pipelines = 0;

WGPUComputePipeline create_counted(WGPUDevice device,
                                   const WGPUComputePipelineDescriptor* descriptor) {
  ++live_pipelines;
  return WGPU(DeviceCreateComputePipeline)(device, descriptor);
}

void release_counted(WGPUComputePipeline pipeline) {
  --live_pipelines;
  WGPU(ComputePipelineRelease)(pipeline);
}

void* find_counting_function(const char* name) {
  const std::string_view wanted = name;
  if (wanted == "wgpuDeviceCreateComputePipeline") return reinterpret_cast<void*>(create_counted);
  if (wanted == "wgpuComputePipelineRelease") return reinterpret_cast<void*>(release_counted);
  return find_function(name);
}

TEST_F(WebGpuHost, OldPipelinesAreDroppedAndCallsThatWaitKeepTheirs) {
  host_.find_function = find_counting_function;
  context_ = webgpu::adopt(host_);
  support::webgpu_keep_pipelines(context_, 1);
  const webgpu::Buffer ones = holding(std::vector(4096, 1.0F));
  const std::array results{holding({0}), holding({0}), holding({0})};
  // The deepest splits K, so one call needs more pipelines than are kept.
  const std::array<std::int64_t, 3> depths{4096, 3, 4096};
  WGPUCommandEncoder encoder = WGPU(DeviceCreateCommandEncoder)(device(), nullptr);
  for (std::size_t i = 0; i < depths.size(); ++i) {
    const View line = ones.view(DType::f32, {depths[i]});
    matmul(context_, line, line, results[i].view(DType::f32, {}), {.stream = encoder});
    EXPECT_EQ(live_pipelines, 1);
  }
  submit(encoder);
  for (std::size_t i = 0; i < depths.size(); ++i)
    EXPECT_THAT(read(results[i], 1), ElementsAre(depths[i]));
}

TEST_F(WebGpuHost, ABufferHasOneAddressSoOverlapIsSeen) {
  WGPUBuffer buffer = make_buffer(64);
  const webgpu::Buffer first = webgpu::Buffer::of(context_, buffer);
  {
    const View square = first.view(DType::f32, {4, 4});
    const webgpu::Buffer second = webgpu::Buffer::of(context_, buffer);
    EXPECT_TRUE(is_refused(
        [&] {
          matmul(context_, square, square, second.view(DType::f32, {4, 4}));
        },
        {"y", "a"}));
  }
  void* found = nullptr;
  std::size_t offset = 0;
  ASSERT_EQ(tilemul_webgpu_locate(context_.handle(), first.data() + 12, &found, &offset),
            TILEMUL_OK);
  EXPECT_EQ(found, buffer);
  EXPECT_EQ(offset, 12);
}

TEST_F(WebGpuHost, ADestroyedBufferIsAnErrorAndSpoilsNoEncoder) {
  WGPUBuffer buffer = make_buffer(4);
  const webgpu::Buffer destroyed = webgpu::Buffer::of(context_, buffer);
  WGPU(BufferDestroy)(buffer);
  const webgpu::Buffer three = holding({3});
  const webgpu::Buffer y = holding({0});
  WGPUCommandEncoder encoder = WGPU(DeviceCreateCommandEncoder)(device(), nullptr);
  const auto multiply = [&](const webgpu::Buffer& b, void* stream) {
    matmul(context_, three.view(DType::f32, {1}), b.view(DType::f32, {1}), y.view(DType::f32, {}),
           {.stream = stream});
  };
  for (void* stream : {static_cast<void*>(encoder), static_cast<void*>(nullptr)}) {
    EXPECT_TRUE(
        is_refused([&] { multiply(destroyed, stream); }, {"destroyed"}, TILEMUL_DEVICE_ERROR));
  }
  EXPECT_TRUE(is_refused([&] { read(destroyed, 1); }, {"destroyed"}, TILEMUL_DEVICE_ERROR));
  EXPECT_TRUE(is_refused([&] { destroyed.write(std::vector<std::byte>(4)); }, {"destroyed"},
                         TILEMUL_DEVICE_ERROR));
  multiply(three, encoder);
  submit(encoder);
  EXPECT_THAT(read(y, 1), ElementsAre(9));
}

TEST_F(WebGpuHost, ItsCallbackMayDropABufferDuringACall) {
  std::optional<webgpu::Buffer> dropped = holding({1});
  const auto drop = [](WGPUMapAsyncStatus, WGPUStringView, void* buffer, void*) {
    static_cast<std::optional<webgpu::Buffer>*>(buffer)->reset();
  };
  const WGPUBufferMapCallbackInfo info{nullptr, WGPUCallbackMode_AllowProcessEvents, drop, &dropped,
                                       nullptr};
  WGPU(BufferMapAsync)(make_buffer(4, WGPUBufferUsage_MapRead), WGPUMapMode_Read, 0, 4, info);
  EXPECT_THAT(read(holding({5}), 1), ElementsAre(5));
  EXPECT_FALSE(dropped);
}

TEST_F(WebGpuHost, BytesAreWrittenAndReadAtAnyOffset) {
  const webgpu::Buffer buffer(context_, 15);
  std::vector<std::byte> expected(15);
  std::vector<std::byte> actual(15);
  for (std::size_t offset = 0; offset < 5; ++offset) {
    for (std::size_t size = 0; size < 10; ++size) {
      const auto part = std::span(expected).subspan(offset, size);
      std::ranges::fill(part, static_cast<std::byte>(10 * offset + size));
      buffer.write(part, offset);
      buffer.read(actual);
      ASSERT_EQ(actual, expected);
      buffer.read(std::span(actual).first(size), offset);
      ASSERT_THAT(std::vector(actual.data(), actual.data() + size),
                  Each(static_cast<std::byte>(10 * offset + size)));
    }
  }
}

TEST_F(WebGpuHost, MisuseIsRefusedByName) {
  std::vector<std::byte> bytes(8);
  const auto registered = [&](std::uint64_t size, WGPUBufferUsage usage) {
    return webgpu::Buffer::of(context_, make_buffer(size, usage));
  };
  EXPECT_TRUE(is_refused([&] { registered(8, WGPUBufferUsage_Uniform); }, {"Storage"}));
  EXPECT_TRUE(is_refused([&] { registered(8, WGPUBufferUsage_Storage).read(bytes); }, {"CopySrc"}));
  EXPECT_TRUE(
      is_refused([&] { registered(8, WGPUBufferUsage_Storage).write(bytes); }, {"CopyDst"}));
  EXPECT_TRUE(is_refused([&] { holding({1}).read(bytes); }, {"8", "4"}));
  EXPECT_TRUE(is_refused([&] { webgpu::Buffer(Context(), 4); }, {"cpu", "WebGPU"}));
  EXPECT_TRUE(is_refused([&] { webgpu::Buffer(context_, std::size_t{1} << 55); }, {"allows"},
                         TILEMUL_OUT_OF_MEMORY));
  EXPECT_TRUE(is_refused([&] { webgpu::adopt(TILEMUL_WEBGPU_HOST_INIT); }, {"host.instance"}));
  EXPECT_TRUE(is_refused([&] { Context("webgpu:1"); }, {"webgpu:1"}, TILEMUL_DEVICE_ERROR));
  host_.find_function = [](const char*) -> void* { return nullptr; };
  EXPECT_TRUE(
      is_refused([&] { webgpu::adopt(host_); }, {"wgpuCreateInstance"}, TILEMUL_DEVICE_ERROR));

  const webgpu::Buffer odd = registered(6, WGPUBufferUsage_Storage);
  const webgpu::Buffer y = holding({0});
  const auto multiply = [&](const webgpu::Buffer& input) {
    const View line(input.data(), DType::f16, {3}, {}, context_.device());
    matmul(context_, line, line, y.view(DType::f32, {}));
  };
  EXPECT_TRUE(is_refused([&] { multiply(odd); }, {"6 bytes", "multiples of 4"}));
  EXPECT_TRUE(is_refused([&] { multiply(webgpu::Buffer(Context("webgpu"), 8)); },
                         {"a", "this WebGPU device"}));
}

TEST(WebGpuCalls, NeedNoWorkspaceAndRoundNoA) {
  const Target target = gpu_target("webgpu");
  EXPECT_EQ(Call(target, make_product({"deep", 1, 1, 8, 4096}, Values::integers)).workspace_size(),
            0);
  for (const QuantizeA mode : kQuantizedModes) {
    const Call call(target, make_mxfp4_product({"tiny", 1, 2, 3, 32}, Values::integers, mode));
    EXPECT_TRUE(is_refused([&] { call.run(); }, {name_of(mode), "auto"}, TILEMUL_UNSUPPORTED_TYPE));
    EXPECT_TRUE(call.y().untouched());
  }
}

}  // namespace
}  // namespace tilemul::test
