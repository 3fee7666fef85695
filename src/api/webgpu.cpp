// The C ABI for WebGPU's devices and buffers.
#include "api/webgpu.hpp"

#include "api/boundary.hpp"
#include "webgpu/backend.hpp"
#include "webgpu/native/open.hpp"

namespace tilemul::api {
namespace {

std::int64_t checked_size(std::size_t bytes) {
  if (bytes > static_cast<std::uint64_t>(core::kMaxSpan)) core::refuse("bytes is above 2^60");
  return static_cast<std::int64_t>(bytes);
}

}  // namespace

webgpu::Device& webgpu_device(tilemul_context* context) {
  const core::Backend& backend = *required(context, "context").backend;
  if (backend.device().type != TILEMUL_DEVICE_WEBGPU) {
    core::refuse("the context is on ", core::name_of(backend.device()), ", and not on WebGPU");
  }
  return dynamic_cast<webgpu::Device&>(*dynamic_cast<const webgpu::Backend&>(backend).executor());
}

}  // namespace tilemul::api

using tilemul::api::checked_size;
using tilemul::api::guarded;
using tilemul::api::required;
using tilemul::api::webgpu_device;

tilemul_status tilemul_webgpu_adopt(const tilemul_webgpu_host* host, tilemul_context** context) {
  return guarded("webgpu_adopt", [&] {
    required(context, "context") = nullptr;
    const auto given = tilemul::api::read_options<tilemul_webgpu_host>(&required(host, "host"),
                                                                       TILEMUL_WEBGPU_HOST_INIT);
    *context = new tilemul_context(
        std::make_unique<tilemul::webgpu::Backend>(tilemul::webgpu::open(given)));
  });
}

tilemul_status tilemul_webgpu_device(tilemul_context* context, void** instance, void** device) {
  return guarded("webgpu_device", [&] {
    required(instance, "instance") = webgpu_device(context).instance();
    required(device, "device") = webgpu_device(context).handle();
  });
}

tilemul_status tilemul_webgpu_allocate(tilemul_context* context, size_t bytes, void** address) {
  return guarded("webgpu_allocate", [&] {
    required(address, "address") = nullptr;
    *address = webgpu_device(context).create(checked_size(bytes));
  });
}

tilemul_status tilemul_webgpu_register(tilemul_context* context, void* buffer, void** address) {
  return guarded("webgpu_register", [&] {
    required(address, "address") = nullptr;
    if (buffer == nullptr) tilemul::core::refuse("buffer is NULL");
    *address = webgpu_device(context).adopt(buffer);
  });
}

tilemul_status tilemul_webgpu_release(tilemul_context* context, void* address) {
  return guarded("webgpu_release", [&] {
    if (address != nullptr) webgpu_device(context).release(static_cast<std::byte*>(address));
  });
}

tilemul_status tilemul_webgpu_locate(tilemul_context* context, const void* address, void** buffer,
                                     size_t* offset) {
  return guarded("webgpu_locate", [&] {
    const auto place = webgpu_device(context).locate(static_cast<const std::byte*>(address));
    required(buffer, "buffer") = place.buffer;
    required(offset, "offset") = static_cast<size_t>(place.offset);
  });
}

tilemul_status tilemul_webgpu_write(tilemul_context* context, void* address, const void* from,
                                    size_t bytes) {
  return guarded("webgpu_write", [&] {
    if (from == nullptr && bytes > 0) tilemul::core::refuse("from is NULL");
    webgpu_device(context).write(static_cast<std::byte*>(address),
                                 static_cast<const std::byte*>(from), checked_size(bytes));
  });
}

tilemul_status tilemul_webgpu_read(tilemul_context* context, void* to, const void* address,
                                   size_t bytes) {
  return guarded("webgpu_read", [&] {
    if (to == nullptr && bytes > 0) tilemul::core::refuse("to is NULL");
    webgpu_device(context).read(static_cast<std::byte*>(to), static_cast<const std::byte*>(address),
                                checked_size(bytes));
  });
}
