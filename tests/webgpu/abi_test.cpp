// The library's own declarations of webgpu.h, against the header's.
#include "webgpu/native/abi.hpp"

#include <gtest/gtest.h>
#include <webgpu.h>

#include <type_traits>

namespace tilemul::test {
namespace {

using namespace webgpu::abi;  // NOLINT(google-build-using-namespace)

// NOLINTBEGIN(bugprone-macro-parentheses): its arguments are types and members
#define EXPECT_SAME_FIELD(Ours, ours, Theirs, theirs)                     \
  EXPECT_EQ(                                                              \
      std::tuple(offsetof(Ours, ours), sizeof(Ours::ours), sizeof(Ours)), \
      std::tuple(offsetof(Theirs, theirs), sizeof(std::declval<Theirs>().theirs), sizeof(Theirs)))
// NOLINTEND(bugprone-macro-parentheses)

// NOLINTBEGIN(bugprone-sizeof-expression,readability-static-accessed-through-instance)
TEST(WebGpuAbi, FieldsLieWhereTheHeaderHasThem) {
  EXPECT_SAME_FIELD(StringView, length, WGPUStringView, length);
  EXPECT_SAME_FIELD(CallbackInfo<>, callback, WGPUBufferMapCallbackInfo, callback);
  EXPECT_SAME_FIELD(CallbackInfo<>, second, WGPUPopErrorScopeCallbackInfo, userdata2);
  EXPECT_SAME_FIELD(RequestAdapterOptions, power_preference, WGPURequestAdapterOptions,
                    powerPreference);
  EXPECT_SAME_FIELD(AdapterInfo, vendor_id, WGPUAdapterInfo, vendorID);
  EXPECT_SAME_FIELD(AdapterInfo, device, WGPUAdapterInfo, device);
  EXPECT_SAME_FIELD(AdapterInfo, backend_type, WGPUAdapterInfo, backendType);
  EXPECT_SAME_FIELD(AdapterInfo, adapter_type, WGPUAdapterInfo, adapterType);
  EXPECT_SAME_FIELD(Limits, max_storage_buffer_binding_size, WGPULimits,
                    maxStorageBufferBindingSize);
  EXPECT_SAME_FIELD(Limits, min_storage_buffer_offset_alignment, WGPULimits,
                    minStorageBufferOffsetAlignment);
  EXPECT_SAME_FIELD(Limits, max_buffer_size, WGPULimits, maxBufferSize);
  EXPECT_SAME_FIELD(Limits, max_compute_invocations_per_workgroup, WGPULimits,
                    maxComputeInvocationsPerWorkgroup);
  EXPECT_SAME_FIELD(Limits, max_compute_workgroups_per_dimension, WGPULimits,
                    maxComputeWorkgroupsPerDimension);
  EXPECT_SAME_FIELD(Limits, max_immediate_size, WGPULimits, maxImmediateSize);
  EXPECT_SAME_FIELD(Labelled, label, WGPUShaderModuleDescriptor, label);
  EXPECT_SAME_FIELD(DeviceDescriptor, required_limits, WGPUDeviceDescriptor, requiredLimits);
  EXPECT_SAME_FIELD(DeviceDescriptor, on_loss, WGPUDeviceDescriptor, deviceLostCallbackInfo);
  EXPECT_SAME_FIELD(DeviceDescriptor, on_error, WGPUDeviceDescriptor, uncapturedErrorCallbackInfo);
  EXPECT_SAME_FIELD(BufferDescriptor, size, WGPUBufferDescriptor, size);
  EXPECT_SAME_FIELD(ShaderSourceWgsl, code, WGPUShaderSourceWGSL, code);
  EXPECT_SAME_FIELD(ComputePipelineDescriptor, module, WGPUComputePipelineDescriptor,
                    compute.module);
  EXPECT_SAME_FIELD(ComputePipelineDescriptor, entry_point, WGPUComputePipelineDescriptor,
                    compute.entryPoint);
  EXPECT_SAME_FIELD(BindGroupEntry, size, WGPUBindGroupEntry, size);
  EXPECT_SAME_FIELD(BindGroupDescriptor, entries, WGPUBindGroupDescriptor, entries);
}
// NOLINTEND(bugprone-sizeof-expression,readability-static-accessed-through-instance)

TEST(WebGpuAbi, ConstantsHaveTheHeadersValues) {
  const std::vector<std::pair<std::uint64_t, std::uint64_t>> pairs{
      {kSuccess, WGPUStatus_Success},
      {kSuccess, WGPUMapAsyncStatus_Success},
      {kSuccess, WGPUPopErrorScopeStatus_Success},
      {kNoError, WGPUErrorType_NoError},
      {kOutOfMemoryError, WGPUErrorType_OutOfMemory},
      {kValidationFilter, WGPUErrorFilter_Validation},
      {kOutOfMemoryFilter, WGPUErrorFilter_OutOfMemory},
      {kInternalFilter, WGPUErrorFilter_Internal},
      {kAllowProcessEvents, WGPUCallbackMode_AllowProcessEvents},
      {kHighPerformance, WGPUPowerPreference_HighPerformance},
      {kDiscreteGpu, WGPUAdapterType_DiscreteGPU},
      {kSoftware, WGPUAdapterType_CPU},
      {kWgslSource, WGPUSType_ShaderSourceWGSL},
      {kMapRead, WGPUBufferUsage_MapRead},
      {kMapRead, WGPUMapMode_Read},
      {kCopySource, WGPUBufferUsage_CopySrc},
      {kCopyDestination, WGPUBufferUsage_CopyDst},
      {kUniform, WGPUBufferUsage_Uniform},
      {kStorage, WGPUBufferUsage_Storage}};
  for (std::size_t i = 0; i < pairs.size(); ++i) EXPECT_EQ(pairs[i].first, pairs[i].second) << i;
}

template <class Result, class... Parameters>
std::vector<std::size_t> sizes_of(Result (*)(Parameters...)) {
  return {sizeof(std::conditional_t<std::is_void_v<Result>, char, Result>),
          sizeof(Parameters)...};  // NOLINT(bugprone-sizeof-expression)
}

TEST(WebGpuAbi, FunctionsTakeAndGiveTheHeadersSizes) {
#define EXPECT_SAME_SIZES(name, ...) \
  EXPECT_EQ(sizes_of(Functions().name), sizes_of(WGPUProc##name{})) << #name;
  TILEMUL_WEBGPU_FUNCTIONS(EXPECT_SAME_SIZES)
}

}  // namespace
}  // namespace tilemul::test
