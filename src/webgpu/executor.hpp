// What runs dispatches: webgpu.h natively, and JavaScript in a browser.
#pragma once

#include <tilemul/tilemul.h>

#include <functional>
#include <memory>
#include <vector>

#include "webgpu/dispatch.hpp"
#include "webgpu/limits.hpp"

namespace tilemul::webgpu {

class Executor {
 public:
  using Lowering = std::function<std::vector<Dispatch>(const Addresses&)>;

  virtual ~Executor() = default;

  virtual tilemul_device id() const = 0;
  virtual const Limits& limits() const = 0;

  // The address of a new buffer, which lasts as long as the result does.
  virtual std::shared_ptr<void> allocate(std::int64_t bytes) = 0;

  // Records what `lower` returns in the command encoder, in order. Without one, it submits them.
  virtual void run(const Lowering& lower, void* encoder) = 0;
};

}  // namespace tilemul::webgpu
