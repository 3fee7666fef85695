// The part of webgpu.h that the executor uses, so that it builds without the header. wgpu-native,
// from version 29, and Dawn both have these layouts. A test compares them with the header's.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

namespace tilemul::webgpu::abi {

using Handle = void*;
using Future = std::uint64_t;

struct StringView {
  std::string text() const {
    if (data == nullptr) return "";
    return length == SIZE_MAX ? std::string(data) : std::string(data, length);
  }

  const char* data = nullptr;
  std::size_t length = SIZE_MAX;  // up to a zero
};

inline constexpr std::uint32_t kSuccess = 1;
inline constexpr std::uint32_t kNoError = 1;
inline constexpr std::uint32_t kOutOfMemoryError = 3;
inline constexpr std::uint32_t kValidationFilter = 1;
inline constexpr std::uint32_t kOutOfMemoryFilter = 2;
inline constexpr std::uint32_t kInternalFilter = 3;
inline constexpr std::uint32_t kAllowProcessEvents = 2;
inline constexpr std::uint32_t kHighPerformance = 2;
inline constexpr std::uint32_t kDiscreteGpu = 1;
inline constexpr std::uint32_t kSoftware = 3;
inline constexpr std::uint32_t kWgslSource = 2;

inline constexpr std::uint64_t kMapRead = 0x1;
inline constexpr std::uint64_t kCopySource = 0x4;
inline constexpr std::uint64_t kCopyDestination = 0x8;
inline constexpr std::uint64_t kUniform = 0x40;
inline constexpr std::uint64_t kStorage = 0x80;

// `Results` are what a callback gets between its status and its message.
template <class... Results>
struct CallbackInfo {
  void* next = nullptr;
  std::uint32_t mode = kAllowProcessEvents;
  void (*callback)(std::uint32_t status, Results..., StringView message, void*, void*) = nullptr;
  void* first = nullptr;
  void* second = nullptr;
};

struct UncapturedErrorCallbackInfo {
  void* next = nullptr;
  void (*callback)(const Handle* device, std::uint32_t type, StringView message, void*,
                   void*) = nullptr;
  void* first = nullptr;
  void* second = nullptr;
};

struct DeviceLostCallbackInfo {
  void* next = nullptr;
  std::uint32_t mode = kAllowProcessEvents;
  void (*callback)(const Handle* device, std::uint32_t reason, StringView message, void*,
                   void*) = nullptr;
  void* first = nullptr;
  void* second = nullptr;
};

struct RequestAdapterOptions {
  void* next = nullptr;
  std::uint32_t feature_level = 0;
  std::uint32_t power_preference = kHighPerformance;
  std::uint32_t force_fallback_adapter = 0;
  std::uint32_t backend_type = 0;
  Handle compatible_surface = nullptr;
};

struct AdapterInfo {
  void* next = nullptr;
  StringView vendor;
  StringView architecture;
  StringView device;
  StringView description;
  std::uint32_t backend_type = 0;
  std::uint32_t adapter_type = 0;
  std::uint32_t vendor_id = 0;
  std::uint32_t unused[3] = {};  // NOLINT(modernize-avoid-c-arrays)
};

// NOLINTBEGIN(modernize-avoid-c-arrays)
struct Limits {
  void* next;
  std::uint32_t of_textures_and_groups[14];
  std::uint64_t max_uniform_buffer_binding_size;
  std::uint64_t max_storage_buffer_binding_size;
  std::uint32_t min_uniform_buffer_offset_alignment;
  std::uint32_t min_storage_buffer_offset_alignment;
  std::uint32_t max_vertex_buffers;
  std::uint64_t max_buffer_size;
  std::uint32_t of_drawing[5];
  std::uint32_t max_compute_workgroup_storage_size;
  std::uint32_t max_compute_invocations_per_workgroup;
  std::uint32_t max_compute_workgroup_size[3];
  std::uint32_t max_compute_workgroups_per_dimension;
  std::uint32_t max_immediate_size;
};
// NOLINTEND(modernize-avoid-c-arrays)

// Also the whole of several descriptors.
struct Labelled {
  void* next = nullptr;
  StringView label{"tilemul"};
};

struct DeviceDescriptor {
  Labelled start{};
  std::size_t required_feature_count = 0;
  const std::uint32_t* required_features = nullptr;
  const Limits* required_limits = nullptr;
  Labelled default_queue{};
  DeviceLostCallbackInfo on_loss{};
  UncapturedErrorCallbackInfo on_error{};
};

struct BufferDescriptor {
  Labelled start{};
  std::uint64_t usage = 0;
  std::uint64_t size = 0;
  std::uint32_t mapped_at_creation = 0;
};

struct ShaderSourceWgsl {
  void* next = nullptr;
  std::uint32_t type = kWgslSource;
  StringView code;
};

struct ComputePipelineDescriptor {
  Labelled start{};
  Handle layout = nullptr;  // from the shader
  void* next_of_stage = nullptr;
  Handle module = nullptr;
  StringView entry_point{"main"};
  std::size_t constant_count = 0;
  const void* constants = nullptr;
};

struct BindGroupEntry {
  void* next = nullptr;
  std::uint32_t binding = 0;
  Handle buffer = nullptr;
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
  Handle sampler = nullptr;
  Handle texture_view = nullptr;
};

struct BindGroupDescriptor {
  Labelled start{};
  Handle layout = nullptr;
  std::size_t entry_count = 0;
  const BindGroupEntry* entries = nullptr;
};

// Each as X(its name after "wgpu", its result, its parameters).
// clang-format off
#define TILEMUL_WEBGPU_FUNCTIONS(X) \
  X(CreateInstance, Handle, const void*) \
  X(InstanceAddRef, void, Handle) \
  X(InstanceProcessEvents, void, Handle) \
  X(InstanceRelease, void, Handle) \
  X(InstanceRequestAdapter, Future, Handle, const RequestAdapterOptions*, CallbackInfo<Handle>) \
  X(AdapterGetInfo, std::uint32_t, Handle, AdapterInfo*) \
  X(AdapterGetLimits, std::uint32_t, Handle, Limits*) \
  X(AdapterInfoFreeMembers, void, AdapterInfo) \
  X(AdapterRelease, void, Handle) \
  X(AdapterRequestDevice, Future, Handle, const DeviceDescriptor*, CallbackInfo<Handle>) \
  X(BindGroupLayoutRelease, void, Handle) \
  X(BindGroupRelease, void, Handle) \
  X(BufferAddRef, void, Handle) \
  X(BufferGetConstMappedRange, const void*, Handle, std::size_t, std::size_t) \
  X(BufferGetSize, std::uint64_t, Handle) \
  X(BufferGetUsage, std::uint64_t, Handle) \
  X(BufferMapAsync, Future, Handle, std::uint64_t, std::size_t, std::size_t, CallbackInfo<>) \
  X(BufferRelease, void, Handle) \
  X(CommandBufferRelease, void, Handle) \
  X(CommandEncoderBeginComputePass, Handle, Handle, const void*) \
  X(CommandEncoderCopyBufferToBuffer, void, Handle, Handle, std::uint64_t, Handle, std::uint64_t, std::uint64_t) \
  X(CommandEncoderFinish, Handle, Handle, const Labelled*) \
  X(CommandEncoderRelease, void, Handle) \
  X(ComputePassEncoderDispatchWorkgroups, void, Handle, std::uint32_t, std::uint32_t, std::uint32_t) \
  X(ComputePassEncoderEnd, void, Handle) \
  X(ComputePassEncoderRelease, void, Handle) \
  X(ComputePassEncoderSetBindGroup, void, Handle, std::uint32_t, Handle, std::size_t, const std::uint32_t*) \
  X(ComputePassEncoderSetPipeline, void, Handle, Handle) \
  X(ComputePipelineGetBindGroupLayout, Handle, Handle, std::uint32_t) \
  X(ComputePipelineRelease, void, Handle) \
  X(DeviceAddRef, void, Handle) \
  X(DeviceCreateBindGroup, Handle, Handle, const BindGroupDescriptor*) \
  X(DeviceCreateBuffer, Handle, Handle, const BufferDescriptor*) \
  X(DeviceCreateCommandEncoder, Handle, Handle, const Labelled*) \
  X(DeviceCreateComputePipeline, Handle, Handle, const ComputePipelineDescriptor*) \
  X(DeviceCreateShaderModule, Handle, Handle, const Labelled*) \
  X(DeviceGetLimits, std::uint32_t, Handle, Limits*) \
  X(DeviceGetQueue, Handle, Handle) \
  X(DevicePopErrorScope, Future, Handle, CallbackInfo<std::uint32_t>) \
  X(DevicePushErrorScope, void, Handle, std::uint32_t) \
  X(DeviceRelease, void, Handle) \
  X(QueueRelease, void, Handle) \
  X(QueueSubmit, void, Handle, std::size_t, const Handle*) \
  X(QueueWriteBuffer, void, Handle, Handle, std::uint64_t, const void*, std::size_t) \
  X(ShaderModuleRelease, void, Handle)
// clang-format on

struct Functions {
  bool is_wgpu_native = false;
// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define TILEMUL_DECLARE(name, Result, ...) Result (*name)(__VA_ARGS__) = nullptr;
  TILEMUL_WEBGPU_FUNCTIONS(TILEMUL_DECLARE)  // NOLINT(readability-identifier-naming)
#undef TILEMUL_DECLARE
};

}  // namespace tilemul::webgpu::abi
