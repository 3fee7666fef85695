// WebGPU's buffers for C++20: a thin wrapper over webgpu.h, which documents each call.
#ifndef TILEMUL_WEBGPU_HPP
#define TILEMUL_WEBGPU_HPP

#include <tilemul/webgpu.h>
#include <tilemul/tilemul.hpp>

namespace tilemul::webgpu {

using Host = tilemul_webgpu_host;

inline Context adopt(const Host& host) {
  tilemul_context* context = nullptr;
  detail::check(tilemul_webgpu_adopt(&host, &context));
  return Context(context);
}

// Copies share one buffer.
class Buffer {
 public:
  Buffer(const Context& context, std::size_t bytes) : context_(context) {
    hold([&](void** address) { return tilemul_webgpu_allocate(context.handle(), bytes, address); });
  }
  Buffer(const Context& context, std::span<const std::byte> contents)
      : Buffer(context, contents.size()) {
    write(contents);
  }

  // From the program's WGPUBuffer.
  static Buffer of(const Context& context, void* buffer) {
    Buffer held(context);
    held.hold(
        [&](void** address) { return tilemul_webgpu_register(context.handle(), buffer, address); });
    return held;
  }

  // For views alone: it is no real address.
  std::byte* data() const noexcept { return static_cast<std::byte*>(address_.get()); }

  View view(DType type, const Dims& shape, const Dims& strides = {}) const {
    return {data(), type, shape, strides, context_.device()};
  }

  void write(std::span<const std::byte> from, std::size_t offset = 0) const {
    detail::check(
        tilemul_webgpu_write(context_.handle(), data() + offset, from.data(), from.size()));
  }
  void read(std::span<std::byte> to, std::size_t offset = 0) const {
    detail::check(tilemul_webgpu_read(context_.handle(), to.data(), data() + offset, to.size()));
  }

 private:
  explicit Buffer(Context context) : context_(std::move(context)) {}

  template <class Make>
  void hold(const Make& make) {
    void* address = nullptr;
    detail::check(make(&address));
    address_.reset(address, [context = context_](void* held) {
      tilemul_webgpu_release(context.handle(), held);
    });
  }

  Context context_;
  std::shared_ptr<void> address_;
};

}  // namespace tilemul::webgpu

#endif  // TILEMUL_WEBGPU_HPP
