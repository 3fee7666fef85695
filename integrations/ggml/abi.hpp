// The few structures of ggml that the plug-in touches. They are declared here, since installed
// copies of ggml lack the internal headers, and so that one binary serves several releases.
// host.cpp checks them against the ggml that is running.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace tilemul::ggml {

// Their layouts vary: see Layout.
struct Buffer;
struct BufferType;
struct Device;

struct Tensor {
  const Tensor& root() const { return view_src != nullptr ? *view_src : *this; }

  std::int32_t type;
  Buffer* buffer;
  std::array<std::int64_t, 4> ne;  // extents, innermost first
  std::array<std::size_t, 4> nb;   // strides in bytes
  std::int32_t op;
  std::array<std::int32_t, 16> op_params;
  std::int32_t flags;
  std::array<Tensor*, 10> src;
  Tensor* view_src;
  std::size_t view_offs;
  std::byte* data;
  std::array<char, 64> name;
  void* extra;
  std::array<char, 8> padding;
};

// What each thread is given to compute a node.
struct ComputeParams {
  int ith;
  int nth;
  std::size_t wsize;
  void* wdata;  // shared by the threads, and overwritten by every node
  void* threadpool;
  bool use_ref;  // absent unless Host::has_reference_mode
};

// A backend's entry in the registry.
struct Registration {
  int api_version;
  const char* (*get_name)(Registration*);
  std::size_t (*get_device_count)(Registration*);
  Device* (*get_device)(Registration*, std::size_t);
  void* (*get_proc_address)(Registration*, const char*);
  void* context;
};

// ggml calls these two through their virtual tables, so the order of the functions is fixed.

class TensorTraits {
 public:
  virtual ~TensorTraits() = default;
  // Both return false to leave the node to ggml.
  virtual bool work_size(int threads, const Tensor* node, std::size_t& size) = 0;
  virtual bool compute_forward(ComputeParams* params, Tensor* node) = 0;
};

class ExtraBufferType {
 public:
  virtual ~ExtraBufferType() = default;
  virtual bool supports_op(Device* device, const Tensor* node) = 0;
  virtual TensorTraits* get_tensor_traits(const Tensor* node) = 0;
};

// A buffer and a buffer type each begin with a table of functions, and releases have inserted slots
// in both. After its table, a buffer has its type and a context, and a type its device and a
// context. The last of a type's functions is is_host.
struct Layout {
  int api_version;
  int buffer_slots;
  int clear_slot;
  int type_slots;
  int alignment_slot;
  int alloc_size_slot;
};

inline constexpr std::array kLayouts = {
    Layout{2, 9, 7, 6, 2, 4},   // ggml 0.9, until April 2026
    Layout{2, 11, 9, 6, 2, 4},  // from then to 0.21
    Layout{3, 14, 9, 8, 3, 5},  // 1.0
};

// The slots that have not moved.
enum BufferSlot { kFreeSlot, kBaseSlot, kInitSlot, kMemsetSlot, kSetSlot, kGetSlot };
enum TypeSlot { kNameSlot, kAllocSlot };

inline void** words_of(Buffer* buffer) {
  return reinterpret_cast<void**>(buffer);
}

inline constexpr int kUsageWeights = 1;

}  // namespace tilemul::ggml
