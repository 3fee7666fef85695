// What tilemul.js needs beside the C ABI: a context whose executor only writes dispatches down.
#include <tilemul/tilemul.h>

#include <cstdlib>
#include <string>
#include <typeinfo>

#include "api/context.hpp"
#include "core/array.hpp"
#include "webgpu/backend.hpp"
#include "webgpu/shader.hpp"

#define TILEMUL_EXPORT(name) extern "C" [[clang::export_name(#name)]]

namespace tilemul::web {
namespace {

using webgpu::Dispatch;

// tilemul.js writes these structs word by word.
static_assert(sizeof(tilemul_view) == 40 && offsetof(tilemul_view, layout_data) == 36);
static_assert(offsetof(tilemul_matmul_options, activation) == 32);
static_assert(offsetof(tilemul_pack_options, trans_batch_b) == 8);
static_assert(sizeof(core::PackedLayout) <= 64);

// 32 bits cannot give every buffer an address for good, so they are given anew for each call.
webgpu::Addresses no_addresses() {
  return {4096, UINTPTR_MAX};
}

class Recorder final : public webgpu::Executor {
 public:
  tilemul_device id() const override { return {TILEMUL_DEVICE_WEBGPU, 0}; }
  const webgpu::Limits& limits() const override { return device_limits; }
  std::shared_ptr<void> allocate(std::int64_t /*bytes*/) override {
    core::fail(TILEMUL_INTERNAL_ERROR, "only JavaScript can make a buffer");
  }
  void run(const Lowering& lower, void* /*encoder*/) override { dispatches = lower(addresses); }

  webgpu::Limits device_limits;
  webgpu::Addresses addresses = no_addresses();
  std::vector<Dispatch> dispatches;
};

std::shared_ptr<Recorder> recorder;

}  // namespace
}  // namespace tilemul::web

using tilemul::web::recorder;
namespace webgpu = tilemul::webgpu;

tilemul_context::tilemul_context(std::unique_ptr<tilemul::core::Backend> device_backend)
    : backend(std::move(device_backend)), default_threads(1), threads(1) {}

// Sizes cross as doubles, which is what JavaScript has.
TILEMUL_EXPORT(open)
tilemul_context* web_open(double binding_bytes, std::uint32_t alignment, std::uint32_t workgroups,
                          std::uint32_t threads, bool is_discrete) {
  recorder = std::make_shared<tilemul::web::Recorder>();
  recorder->device_limits = webgpu::Limits::from_device(
      static_cast<std::uint64_t>(binding_bytes), alignment, workgroups, threads, is_discrete);
  return new tilemul_context(std::make_unique<webgpu::Backend>(recorder));
}

TILEMUL_EXPORT(scratchBytes) double web_scratch_bytes() {
  return static_cast<double>(recorder->device_limits.scratch_bytes());
}

TILEMUL_EXPORT(begin) void web_begin() {
  recorder->addresses = tilemul::web::no_addresses();
  recorder->dispatches.clear();
}

// `number` is from 1.
TILEMUL_EXPORT(addressOf) std::byte* web_address_of(webgpu::BufferId number, double bytes) {
  return recorder->addresses.add(number, static_cast<std::int64_t>(bytes));
}

// For each dispatch: the place and size of its shader and of its uniforms, and its grid. Then the
// buffer, offset and size of each role's binding. A 0 follows the last.
TILEMUL_EXPORT(dispatches) const double* web_dispatches() {
  static std::vector<double> numbers;
  numbers.clear();
  const auto add = [](auto... values) { (numbers.push_back(static_cast<double>(values)), ...); };
  const auto number = [](const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); };
  for (const auto& [shader, parameters, bindings, grid] : recorder->dispatches) {
    add(number(&shader), sizeof shader, number(&parameters), sizeof parameters, grid[0], grid[1],
        grid[2]);
    for (const auto& [buffer, offset, bytes] : bindings) add(number(buffer), offset, bytes);
  }
  add(0);
  return numbers.data();
}

TILEMUL_EXPORT(sourceOf) const char* web_source_of(const webgpu::Shader* shader) {
  static std::string text;
  text = webgpu::source_of(*shader);
  return text.c_str();
}

// This toolchain cannot unwind. So a throw hands its message to JavaScript, which throws in its
// turn, and then replaces this instance.
extern "C" [[clang::import_module("host"), clang::import_name("fail"), noreturn]] void host_fail(
    const char* message);

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): the C++ ABI names them.
extern "C" void* __cxa_allocate_exception(std::size_t bytes) noexcept {
  return std::malloc(bytes);
}

extern "C" void __cxa_throw(void* thrown, std::type_info* /*type*/, void* (* /*destroy*/)(void*)) {
  host_fail(static_cast<const std::exception*>(thrown)->what());
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)
