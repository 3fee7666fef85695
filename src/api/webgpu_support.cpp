#include "api/webgpu_support.hpp"

#include "api/boundary.hpp"
#include "api/webgpu.hpp"
#include "webgpu/backend.hpp"

namespace tilemul::support {
namespace {

webgpu::Device& device_of(const Context& context) {
  webgpu::Device* device = nullptr;
  detail::check(api::guarded("support", [&] { device = &api::webgpu_device(context.handle()); }));
  return *device;
}

}  // namespace

const webgpu::Adapter& webgpu_adapter(const Context& context) {
  return device_of(context).adapter();
}

const webgpu::Limits& webgpu_limits(const Context& context) {
  return device_of(context).limits();
}

void webgpu_keep_pipelines(const Context& context, std::size_t most) {
  device_of(context).keep_pipelines(most);
}

Context webgpu_context(const Context& context, const webgpu::Limits& limits,
                       const webgpu::Kernel* kernel, int parts) {
  return Context(new tilemul_context(std::make_unique<webgpu::Backend>(
      device_of(context).shared_from_this(), limits, webgpu::Forced{kernel, parts})));
}

}  // namespace tilemul::support
