#include "webgpu/native/open.hpp"

#include <dlfcn.h>

#include "core/failure.hpp"

namespace tilemul::webgpu {
namespace {

// By PCI's numbers, since the text is the vendor in Dawn and the driver in wgpu-native.
const char* vendor_of(std::uint32_t id) {
  switch (id) {
    case 0x1002: return "amd";
    case 0x106B: return "apple";
    case 0x10DE: return "nvidia";
    case 0x8086: return "intel";
    default: return "unknown";
  }
}

Adapter describe(const abi::Functions& wgpu, abi::Handle adapter) {
  constexpr std::array kInterfaces{"",      "null",   "webgpu", "d3d11",   "d3d12",
                                   "metal", "vulkan", "opengl", "opengles"};
  abi::AdapterInfo info;
  if (wgpu.AdapterGetInfo(adapter, &info) != abi::kSuccess) return {};
  Adapter described{
      .name = info.device.text(),
      .vendor = vendor_of(info.vendor_id),
      .interface = kInterfaces[info.backend_type < kInterfaces.size() ? info.backend_type : 0],
      .is_discrete = info.adapter_type == abi::kDiscreteGpu,
      .is_software = info.adapter_type == abi::kSoftware};
  wgpu.AdapterInfoFreeMembers(info);
  return described;
}

std::shared_ptr<Device> open_default() {
  const abi::Functions wgpu = load_functions();
  const Owned instance(wgpu.CreateInstance(nullptr), wgpu.InstanceRelease);
  if (!instance) core::fail(TILEMUL_DEVICE_ERROR, "the WebGPU library could not start");

  const abi::RequestAdapterOptions options;
  const auto found = await<abi::Handle>(wgpu, instance.get(), [&](auto info) {
    wgpu.InstanceRequestAdapter(instance.get(), &options, info);
  });
  const Owned adapter(std::get<0>(found.results), wgpu.AdapterRelease);
  const Adapter described = adapter ? describe(wgpu, adapter.get()) : Adapter();
  // Dawn's null adapter accepts all work and does none.
  if (!adapter || described.interface == "null") {
    core::fail(TILEMUL_DEVICE_ERROR,
               "WebGPU found no adapter. On Linux, install the Vulkan loader and your GPU's driver "
               "(libvulkan1, and mesa-vulkan-drivers for AMD, Intel or the CPU). ",
               found.message);
  }

  // A device gets only small buffers unless it asks for more.
  abi::Limits limits{};
  const bool has_limits = wgpu.AdapterGetLimits(adapter.get(), &limits) == abi::kSuccess;
  limits.max_immediate_size = 0;
  // Errors are caught in scopes, or by the next read. Without these callbacks, one would print or
  // abort.
  const auto ignore = [](const abi::Handle*, std::uint32_t, abi::StringView, void*, void*) {};
  const abi::DeviceDescriptor descriptor{.required_limits = has_limits ? &limits : nullptr,
                                         .on_loss = {.callback = ignore},
                                         .on_error = {.callback = ignore}};
  const auto made = await<abi::Handle>(wgpu, instance.get(), [&](auto info) {
    wgpu.AdapterRequestDevice(adapter.get(), &descriptor, info);
  });
  const Owned device(std::get<0>(made.results), wgpu.DeviceRelease);
  if (!device) core::fail(TILEMUL_DEVICE_ERROR, described.name, " gave no device: ", made.message);
  return std::make_shared<Device>(wgpu, instance.get(), device.get(), described, 0);
}

}  // namespace

std::shared_ptr<Device> open(int index) {
  try {
    if (index != 0)
      core::fail(TILEMUL_DEVICE_ERROR, "only the fastest adapter can be opened by name");
    // Never destroyed, since the driver may be gone by the time that statics are.
    static const auto& device = *new std::shared_ptr<Device>(open_default());
    return device;
  } catch (const core::Failure& failure) {
    core::fail(failure.status(), "device is \"webgpu:", index, "\", but ", failure.what());
  }
}

std::shared_ptr<Device> open(const tilemul_webgpu_host& host) {
  if (host.instance == nullptr) core::refuse("host.instance is NULL");
  if (host.device == nullptr) core::refuse("host.device is NULL");
  const abi::Functions wgpu = find_functions([&](const char* name) {
    return host.find_function != nullptr ? host.find_function(name) : dlsym(RTLD_DEFAULT, name);
  });
  static std::atomic<int> adopted = 0;
  return std::make_shared<Device>(
      wgpu, host.instance, host.device,
      host.adapter != nullptr ? describe(wgpu, host.adapter) : Adapter(), ++adopted);
}

}  // namespace tilemul::webgpu
