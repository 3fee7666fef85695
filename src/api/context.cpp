// The C ABI for contexts. This is where a backend is picked.
#include "api/context.hpp"

#include <charconv>
#include <string_view>
#include <utility>

#include "api/boundary.hpp"
#include "cpu/backend.hpp"
#include "cpu/instruction_sets.hpp"
#include "cpu/thread_count.hpp"
#include "gpu/amd/driver.hpp"
#include "gpu/backend.hpp"
#include "gpu/nvidia/driver.hpp"
#include "webgpu/backend.hpp"
#include "webgpu/native/open.hpp"

namespace tilemul::api {
namespace {

// The N of "kind:N". A bare kind means 0.
int index_in(std::string_view name) {
  const std::size_t colon = name.find(':');
  if (colon == std::string_view::npos) return 0;
  int index = -1;
  const char* end = name.data() + name.size();
  if (std::from_chars(name.data() + colon + 1, end, index).ptr != end || index < 0) {
    core::refuse("device is \"", name, "\", whose index is not a number from 0 up");
  }
  return index;
}

std::unique_ptr<core::Backend> open_device(std::string_view name) {
  if (name == "cpu" || name == "cpu:0") {
    return std::make_unique<cpu::Backend>(cpu::default_choice(), cpu::cache_tiers());
  }
  const std::string_view kind = name.substr(0, name.find(':'));
  if (kind == "cuda") return std::make_unique<gpu::Backend>(gpu::nvidia::open(index_in(name)));
  if (kind == "hip") return std::make_unique<gpu::Backend>(gpu::amd::open(index_in(name)));
  if (kind == "webgpu") return std::make_unique<webgpu::Backend>(webgpu::open(index_in(name)));
  core::refuse("device is \"", name, "\", which is none of cpu, cuda:N, hip:N and webgpu");
}

}  // namespace
}  // namespace tilemul::api

using tilemul::api::guarded;
using tilemul::api::required;

tilemul_context::tilemul_context(std::unique_ptr<tilemul::core::Backend> device_backend)
    : backend(std::move(device_backend)),
      default_threads(tilemul::cpu::default_thread_count()),
      threads(default_threads) {}

tilemul_status tilemul_context_create(const char* device, tilemul_context** context) {
  return guarded("context_create", [&] {
    required(context, "context") = nullptr;
    *context = new tilemul_context(tilemul::api::open_device(device != nullptr ? device : "cpu"));
  });
}

void tilemul_context_destroy(tilemul_context* context) {
  delete context;
}

tilemul_device tilemul_context_device(const tilemul_context* context) {
  return context != nullptr ? context->backend->device() : tilemul_device{};
}

tilemul_status tilemul_set_num_threads(tilemul_context* context, int32_t count) {
  return guarded("set_num_threads", [&] {
    tilemul_context& self = required(context, "context");
    if (count < 0 || count > tilemul::cpu::kMaxThreads) {
      tilemul::core::refuse("count is ", count, ", outside 0 to ", tilemul::cpu::kMaxThreads);
    }
    self.threads = count == 0 ? self.default_threads : count;
  });
}

int32_t tilemul_get_num_threads(const tilemul_context* context) {
  return context != nullptr ? context->threads.load() : 0;
}
