// The native executor: one WGPUDevice, its buffers' addresses, and the pipelines made lately. Every
// function may be called from many threads.
#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "webgpu/adapter.hpp"
#include "webgpu/executor.hpp"
#include "webgpu/native/library.hpp"

namespace tilemul::webgpu {

class Device final : public Executor, public std::enable_shared_from_this<Device> {
 public:
  // It takes references of its own.
  Device(const abi::Functions& functions, abi::Handle instance, abi::Handle device, Adapter adapter,
         int index);
  ~Device() override;

  tilemul_device id() const override { return {TILEMUL_DEVICE_WEBGPU, index_}; }
  const Limits& limits() const override { return limits_; }
  const Adapter& adapter() const { return adapter_; }
  abi::Handle instance() const { return instance_.get(); }
  abi::Handle handle() const { return device_.get(); }

  std::shared_ptr<void> allocate(std::int64_t bytes) override;
  void run(const Lowering& lower, void* encoder) override;

  // For tests, which cannot afford to compile as many shaders as a device keeps.
  void keep_pipelines(std::size_t most) { most_pipelines_ = most; }

  // Each of these two gives an address that release() takes back.
  std::byte* create(std::int64_t bytes);
  std::byte* adopt(abi::Handle buffer);
  void release(const std::byte* address);
  Place locate(const std::byte* address) const;

  // Both follow all that has been submitted, and read() waits for it.
  void write(std::byte* to, const std::byte* from, std::int64_t bytes);
  void read(std::byte* to, const std::byte* from, std::int64_t bytes);

 private:
  struct Pipeline {
    Owned pipeline;
    Owned layout;
  };

  // The rest need the lock.
  template <class Work>
  void checked(const char* action, const Work& work);
  Owned new_buffer(std::int64_t bytes, std::uint64_t usage);
  Owned new_encoder() const;
  void submit(const char* action, const Owned& encoder);
  Pipeline compile(std::string_view text);
  std::shared_ptr<const Pipeline> pipeline_for(const Shader& shader);
  void check_not_destroyed(abi::Handle buffer);
  abi::Handle uniforms_for(const Parameters& parameters);
  Owned bind_group_for(const Dispatch& dispatch, const Pipeline& pipeline);
  Place locate_for_copy(const std::byte* address, std::int64_t bytes, std::uint64_t usage) const;
  void read_words(std::byte* to, const Place& from, std::int64_t bytes);

  abi::Functions wgpu_;
  Owned instance_;
  Owned device_;
  Owned queue_;
  Adapter adapter_;
  int index_;
  Limits limits_;
  std::int64_t largest_buffer_ = 0;

  // WebGPU may run the host's callbacks inside any call, and those may release a buffer.
  mutable std::recursive_mutex mutex_;
  Addresses addresses_;
  Owned scratch_;
  // A pipeline can hold megabytes, and there are thousands of shaders. A model needs a few dozen.
  std::atomic<std::size_t> most_pipelines_ = 256;
  std::map<Shader, std::shared_ptr<const Pipeline>> pipelines_;
  std::optional<Pipeline> binder_;
  std::map<Parameters, Owned> uniforms_;
};

}  // namespace tilemul::webgpu
