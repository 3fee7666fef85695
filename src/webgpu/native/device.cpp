#include "webgpu/native/device.hpp"

#include <cstring>

#include "core/failure.hpp"
#include "core/integers.hpp"
#include "webgpu/shader.hpp"

namespace tilemul::webgpu {
namespace {

constexpr std::size_t kMostUniforms = 4096;
constexpr std::int64_t kLargeWrite = 1 << 20;

// Above all of a process's memory, so that a stray use faults. Each device has a range of its own,
// so that another's address is refused.
Addresses addresses_for(int index) {
  constexpr int kBits = std::numeric_limits<std::uintptr_t>::digits;
  constexpr std::uintptr_t kRange = std::uintptr_t{1} << (kBits - 8);
  const std::uintptr_t first = (static_cast<std::uintptr_t>(index) % 15 + 1) * kRange;
  return {first, first + kRange};
}

Owned share(abi::Handle handle, void (*add)(abi::Handle), void (*release)(abi::Handle)) {
  add(handle);
  return {handle, release};
}

}  // namespace

Device::Device(const abi::Functions& functions, abi::Handle instance, abi::Handle device,
               Adapter adapter, int index)
    : wgpu_(functions),
      instance_(share(instance, wgpu_.InstanceAddRef, wgpu_.InstanceRelease)),
      device_(share(device, wgpu_.DeviceAddRef, wgpu_.DeviceRelease)),
      queue_(wgpu_.DeviceGetQueue(device), wgpu_.QueueRelease),
      adapter_(std::move(adapter)),
      index_(index),
      addresses_(addresses_for(index)),
      scratch_(nullptr, wgpu_.BufferRelease) {
  abi::Limits given{};
  if (wgpu_.DeviceGetLimits(device, &given) != abi::kSuccess) {
    core::fail(TILEMUL_DEVICE_ERROR, "the WebGPU device did not give its limits");
  }
  limits_ = Limits::from_device(
      given.max_storage_buffer_binding_size, given.min_storage_buffer_offset_alignment,
      given.max_compute_workgroups_per_dimension,
      std::min(given.max_compute_invocations_per_workgroup, given.max_compute_workgroup_size[0]),
      adapter_.is_discrete);
  largest_buffer_ =
      static_cast<std::int64_t>(std::min(given.max_buffer_size, std::uint64_t{1} << 50));
}

Device::~Device() {
  addresses_.for_each_use(wgpu_.BufferRelease);
}

// WebGPU reports an error late and to someone else, and wgpu-native aborts if invalid work is
// submitted. So whatever may fail runs inside error scopes.
template <class Work>
void Device::checked(const char* action, const Work& work) {
  // Dawn reports a failure of the driver's compiler as internal. wgpu-native aborts on that filter.
  constexpr std::array kFilters{abi::kValidationFilter, abi::kOutOfMemoryFilter,
                                abi::kInternalFilter};
  std::vector<Answer<std::uint32_t>> answers(wgpu_.is_wgpu_native ? 2 : 3);
  for (std::size_t i = 0; i < answers.size(); ++i)
    wgpu_.DevicePushErrorScope(handle(), kFilters[i]);
  const auto pop = [&] {
    return await<std::uint32_t>(wgpu_, instance(),
                                [&](auto info) { wgpu_.DevicePopErrorScope(handle(), info); });
  };
  std::exception_ptr thrown;
  try {
    work();
  } catch (...) {
    thrown = std::current_exception();
  }
  std::ranges::generate(answers, pop);
  if (thrown) std::rethrow_exception(thrown);
  for (const auto& [status, results, message] : answers) {
    const auto [type] = results;
    if (status == abi::kSuccess && type == abi::kNoError) continue;
    core::fail(type == abi::kOutOfMemoryError ? TILEMUL_OUT_OF_MEMORY : TILEMUL_DEVICE_ERROR,
               action, " failed in WebGPU: ", message);
  }
}

Owned Device::new_buffer(std::int64_t bytes, std::uint64_t usage) {
  if (bytes > largest_buffer_) {
    core::fail(TILEMUL_OUT_OF_MEMORY, "a buffer of ", bytes,
               " bytes is needed, but this WebGPU device allows ", largest_buffer_);
  }
  const abi::BufferDescriptor descriptor{.usage = usage, .size = static_cast<std::uint64_t>(bytes)};
  Owned buffer(nullptr, wgpu_.BufferRelease);
  checked("making a buffer",
          [&] { buffer.reset(wgpu_.DeviceCreateBuffer(handle(), &descriptor)); });
  return buffer;
}

Owned Device::new_encoder() const {
  const abi::Labelled descriptor;
  return {wgpu_.DeviceCreateCommandEncoder(handle(), &descriptor), wgpu_.CommandEncoderRelease};
}

void Device::submit(const char* action, const Owned& encoder) {
  const abi::Labelled descriptor;
  Owned commands(nullptr, wgpu_.CommandBufferRelease);
  checked(action, [&] { commands.reset(wgpu_.CommandEncoderFinish(encoder.get(), &descriptor)); });
  abi::Handle submitted = commands.get();
  checked(action, [&] { wgpu_.QueueSubmit(queue_.get(), 1, &submitted); });
}

Device::Pipeline Device::compile(std::string_view text) {
  abi::ShaderSourceWgsl source{.code = {text.data(), text.size()}};
  Owned module(nullptr, wgpu_.ShaderModuleRelease);
  Owned pipeline(nullptr, wgpu_.ComputePipelineRelease);
  checked("compiling a kernel", [&] {
    const abi::Labelled descriptor{.next = &source};
    module.reset(wgpu_.DeviceCreateShaderModule(handle(), &descriptor));
  });
  checked("compiling a kernel", [&] {
    const abi::ComputePipelineDescriptor descriptor{.module = module.get()};
    pipeline.reset(wgpu_.DeviceCreateComputePipeline(handle(), &descriptor));
  });
  Owned layout(wgpu_.ComputePipelineGetBindGroupLayout(pipeline.get(), 0),
               wgpu_.BindGroupLayoutRelease);
  return {std::move(pipeline), std::move(layout)};
}

std::shared_ptr<const Device::Pipeline> Device::pipeline_for(const Shader& shader) {
  if (const auto found = pipelines_.find(shader); found != pipelines_.end()) return found->second;
  if (pipelines_.size() >= most_pipelines_) pipelines_.clear();
  return pipelines_.emplace(shader, std::make_shared<Pipeline>(compile(source_of(shader))))
      .first->second;
}

// wgpu-native finds a copy's destroyed source only at the submit, and then aborts. Binding the
// buffer finds it sooner.
void Device::check_not_destroyed(abi::Handle buffer) {
  if (!binder_) {
    binder_ = compile(
        "@group(0) @binding(0) var<storage> word: u32;"
        "@compute @workgroup_size(1) fn main() { _ = word; }");
  }
  const abi::BindGroupEntry entry{.buffer = buffer, .size = 4};
  const abi::BindGroupDescriptor descriptor{
      .layout = binder_->layout.get(), .entry_count = 1, .entries = &entry};
  checked("reading a buffer",
          [&] { wgpu_.BindGroupRelease(wgpu_.DeviceCreateBindGroup(handle(), &descriptor)); });
}

// A dispatch may wait in the caller's encoder for any time, so its uniforms can never be rewritten.
// They hold no address, and a repeated call finds its own again.
abi::Handle Device::uniforms_for(const Parameters& parameters) {
  if (const auto found = uniforms_.find(parameters); found != uniforms_.end())
    return found->second.get();
  if (uniforms_.size() >= kMostUniforms) uniforms_.clear();
  Owned buffer = new_buffer(sizeof parameters, abi::kUniform | abi::kCopyDestination);
  wgpu_.QueueWriteBuffer(queue_.get(), buffer.get(), 0, &parameters, sizeof parameters);
  return uniforms_.emplace(parameters, std::move(buffer)).first->second.get();
}

Owned Device::bind_group_for(const Dispatch& dispatch, const Pipeline& pipeline) {
  std::vector<abi::BindGroupEntry> entries{
      {.buffer = uniforms_for(dispatch.parameters), .size = sizeof(Parameters)}};
  for (int role = 0; role < kRoles; ++role) {
    const Binding& binding = dispatch.bindings[role];
    if (binding.bytes == 0) continue;
    if (binding.buffer == nullptr && !scratch_)
      scratch_ = new_buffer(limits_.scratch_bytes(), abi::kStorage);
    entries.push_back({.binding = static_cast<std::uint32_t>(binding_number(role)),
                       .buffer = binding.buffer != nullptr ? binding.buffer : scratch_.get(),
                       .offset = static_cast<std::uint64_t>(binding.offset),
                       .size = static_cast<std::uint64_t>(binding.bytes)});
  }
  const abi::BindGroupDescriptor descriptor{
      .layout = pipeline.layout.get(), .entry_count = entries.size(), .entries = entries.data()};
  return {wgpu_.DeviceCreateBindGroup(handle(), &descriptor), wgpu_.BindGroupRelease};
}

void Device::run(const Lowering& lower, void* encoder) {
  const std::lock_guard lock(mutex_);
  const std::vector<Dispatch> dispatches = lower(addresses_);
  // All that can fail comes first, so that a refused call leaves the caller's encoder as it was.
  std::vector<std::shared_ptr<const Pipeline>> pipelines;
  std::vector<Owned> groups;
  checked("binding the operands", [&] {
    for (const Dispatch& dispatch : dispatches) {
      pipelines.push_back(pipeline_for(dispatch.shader));
      groups.push_back(bind_group_for(dispatch, *pipelines.back()));
    }
  });
  const Owned own = encoder == nullptr ? new_encoder() : Owned(nullptr, nullptr);
  {
    const Owned pass(wgpu_.CommandEncoderBeginComputePass(own ? own.get() : encoder, nullptr),
                     wgpu_.ComputePassEncoderRelease);
    for (std::size_t i = 0; i < dispatches.size(); ++i) {
      const auto [x, y, z] = dispatches[i].grid;
      wgpu_.ComputePassEncoderSetPipeline(pass.get(), pipelines[i]->pipeline.get());
      wgpu_.ComputePassEncoderSetBindGroup(pass.get(), 0, groups[i].get(), 0, nullptr);
      wgpu_.ComputePassEncoderDispatchWorkgroups(pass.get(), x, y, z);
    }
    wgpu_.ComputePassEncoderEnd(pass.get());
  }
  if (own) submit("running the kernels", own);
}

std::shared_ptr<void> Device::allocate(std::int64_t bytes) {
  return {create(bytes),
          [self = shared_from_this()](std::byte* address) { self->release(address); }};
}

std::byte* Device::create(std::int64_t bytes) {
  const std::lock_guard lock(mutex_);
  const std::int64_t size = bytes > largest_buffer_ ? bytes : core::round_up(bytes, 4);
  Owned buffer = new_buffer(size, abi::kStorage | abi::kCopySource | abi::kCopyDestination);
  std::byte* address = addresses_.add(buffer.get(), size);
  std::ignore = buffer.release();
  return address;
}

std::byte* Device::adopt(abi::Handle buffer) {
  if ((wgpu_.BufferGetUsage(buffer) & abi::kStorage) == 0)
    core::refuse("buffer lacks the Storage usage");
  const std::lock_guard lock(mutex_);
  std::byte* address =
      addresses_.add(buffer, static_cast<std::int64_t>(wgpu_.BufferGetSize(buffer)));
  wgpu_.BufferAddRef(buffer);
  return address;
}

void Device::release(const std::byte* address) {
  const std::lock_guard lock(mutex_);
  wgpu_.BufferRelease(addresses_.remove(address));
}

Place Device::locate(const std::byte* address) const {
  const std::lock_guard lock(mutex_);
  return addresses_.locate(address, "address");
}

Place Device::locate_for_copy(const std::byte* address, std::int64_t bytes,
                              std::uint64_t usage) const {
  const Place place = addresses_.locate(address, "address");
  if (bytes > core::round_down(place.buffer_bytes, 4) - place.offset) {
    core::refuse("bytes is ", bytes, " from byte ", place.offset, ", but the buffer has ",
                 core::round_down(place.buffer_bytes, 4), " in whole words");
  }
  if (const std::uint64_t lacking = usage & ~wgpu_.BufferGetUsage(place.buffer); lacking != 0) {
    core::refuse("the buffer lacks the ", lacking == abi::kCopySource ? "CopySrc" : "CopyDst",
                 " usage");
  }
  return place;
}

// WebGPU copies only whole words, so this fetches those round the bytes.
void Device::read_words(std::byte* to, const Place& from, std::int64_t bytes) {
  if (wgpu_.is_wgpu_native) check_not_destroyed(from.buffer);
  const std::int64_t first = core::round_down(from.offset, 4);
  const std::int64_t size = core::round_up(from.offset + bytes, 4) - first;
  const Owned staging = new_buffer(size, abi::kMapRead | abi::kCopyDestination);
  const Owned encoder = new_encoder();
  checked("reading a buffer", [&] {
    wgpu_.CommandEncoderCopyBufferToBuffer(encoder.get(), from.buffer, first, staging.get(), 0,
                                           size);
  });
  submit("reading a buffer", encoder);
  const auto mapped = await<>(wgpu_, instance(), [&](auto info) {
    wgpu_.BufferMapAsync(staging.get(), abi::kMapRead, 0, size, info);
  });
  if (mapped.status != abi::kSuccess) {
    core::fail(TILEMUL_DEVICE_ERROR, "reading a buffer failed in WebGPU: ", mapped.message);
  }
  const void* words = wgpu_.BufferGetConstMappedRange(staging.get(), 0, size);
  std::memcpy(to, static_cast<const std::byte*>(words) + (from.offset - first), bytes);
}

void Device::read(std::byte* to, const std::byte* from, std::int64_t bytes) {
  const std::lock_guard lock(mutex_);
  if (bytes > 0) read_words(to, locate_for_copy(from, bytes, abi::kCopySource), bytes);
}

void Device::write(std::byte* to, const std::byte* from, std::int64_t bytes) {
  if (bytes == 0) return;
  const std::lock_guard lock(mutex_);
  const bool is_whole = (reinterpret_cast<std::intptr_t>(to) | bytes) % 4 == 0;
  Place place =
      locate_for_copy(to, bytes, abi::kCopyDestination | (is_whole ? 0 : abi::kCopySource));
  std::vector<std::byte> words;
  if (!is_whole) {
    // The words at both ends keep their other bytes.
    const std::int64_t skipped = place.offset % 4;
    place.offset -= skipped;
    words.resize(core::round_up(skipped + bytes, 4));
    for (const std::int64_t end : {std::int64_t{0}, std::ssize(words) - 4}) {
      read_words(&words[end], {place.buffer, place.offset + end}, 4);
    }
    std::memcpy(&words[skipped], from, bytes);
    from = words.data();
    bytes = std::ssize(words);
  }
  checked("writing a buffer",
          [&] { wgpu_.QueueWriteBuffer(queue_.get(), place.buffer, place.offset, from, bytes); });
  // WebGPU keeps a copy until something is submitted, so a whole model would be held twice.
  if (bytes >= kLargeWrite) submit("writing a buffer", new_encoder());
}

}  // namespace tilemul::webgpu
