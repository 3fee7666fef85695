#include "buffer.hpp"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <deque>
#include <utility>

#include "runtime.hpp"
#include "weight.hpp"

namespace tilemul::ggml {
namespace {

// Packed weights cannot be paged out as a mapped file can, so they must leave room for the cache of
// keys and values. A model that is too large for that is read from its file, as ggml would read it.
bool should_pack(std::size_t bytes) {
  const Packing packing = runtime().settings.packing;
  if (packing != Packing::if_it_fits) return packing == Packing::always;
  if (bytes <= available_memory() / 5 * 4) return true;
  say("packed weights would not fit in memory, so those of a mapped file are read in place");
  return false;
}

// ggml places tensors in `plain`. Each has the same offset in `packed`, and uses one of the two.
struct Storage {
  explicit Storage(std::size_t bytes)
      : plain(Mapping::reserve(bytes)), packed(Mapping::reserve(bytes)), packs(should_pack(bytes)) {
    ++count;
  }
  ~Storage() { --count; }

  static Storage& of(Buffer* buffer) {
    return *static_cast<Storage*>(words_of(buffer)[runtime().host.layout.buffer_slots + 1]);
  }

  static inline std::atomic<int> count = 0;
  Mapping plain;
  Mapping packed;
  bool packs;
  std::deque<Weight> weights;
  Bytes latest_file;
};

int init_tensor(Buffer* buffer, Tensor* tensor) {
  or_abort([&] {
    if (tensor->view_src != nullptr) return Weight::of(*tensor).make_plain();
    Storage& storage = Storage::of(buffer);
    const auto offset = static_cast<std::size_t>(tensor->data - storage.plain.pages().data());
    storage.weights.emplace_back(*tensor,
                                 storage.packed.pages().subspan(offset, packed_bytes(*tensor)));
  });
  return 0;
}

// Returns false if the weight must be copied as it is.
bool load(Storage& storage, Weight& weight, std::span<const std::byte> source) {
  const Bytes file = file_mapping_around(source);
  if (file.empty()) return weight.pack(source.data());
  // llama.cpp makes the whole file resident before it loads a tensor, so without this the first
  // tensors would add to the peak. Those that stay with ggml come back from the page cache.
  if (file.data() != std::exchange(storage.latest_file, file).data()) release(file);
  if (!storage.packs && weight.refer_to_file(source.data())) return true;
  if (!weight.pack(source.data())) return false;
  if (!release(source)) {
    // The user asked to keep the model in memory, so the lock moves to the copy that is used.
    unlock(source);
    release(source);
    lock(weight.room_to_pack());
  }
  return true;
}

void set_tensor(Buffer* buffer, Tensor* tensor, const void* data, std::size_t offset,
                std::size_t size) {
  or_abort([&] {
    Weight& weight = Weight::of(*tensor);
    const bool is_whole = tensor->view_src == nullptr && size == runtime().host.nbytes(tensor);
    if (is_whole && load(Storage::of(buffer), weight, {static_cast<const std::byte*>(data), size}))
      return;
    weight.make_writable();
    std::memcpy(tensor->root().data + tensor->view_offs + offset, data, size);
  });
}

void memset_tensor(Buffer* /*buffer*/, Tensor* tensor, std::uint8_t value, std::size_t offset,
                   std::size_t size) {
  or_abort([&] { Weight::of(*tensor).make_writable(); });
  std::memset(tensor->root().data + tensor->view_offs + offset, value, size);
}

void get_tensor(Buffer* /*buffer*/, const Tensor* tensor, void* data, std::size_t offset,
                std::size_t size) {
  const Bytes to(static_cast<std::byte*>(data), size);
  or_abort([&] { Weight::of(*tensor).read(tensor->view_offs + offset, to); });
}

void clear(Buffer* buffer, std::uint8_t value) {
  Storage& storage = Storage::of(buffer);
  for (Weight& weight : storage.weights) or_abort([&] { weight.make_writable(); });
  std::ranges::fill(storage.plain.pages(), std::byte{value});
}

template <class Function>
void* slot(Function* function) {
  return reinterpret_cast<void*>(function);
}

// ggml makes a buffer of its own, in whichever layout it has, and we replace what is in it.
Buffer* allocate(BufferType* type, std::size_t size) {
  const Host& host = runtime().host;
  auto storage = or_abort([&] { return std::make_unique<Storage>(size); });
  if (storage->plain.pages().empty() || storage->packed.pages().empty()) return nullptr;
  prefer_huge_pages(storage->packed.pages());
  Buffer* buffer = host.buffer_from_ptr(storage->plain.pages().data(), size);
  void** words = words_of(buffer);
  std::fill_n(words, host.layout.buffer_slots, nullptr);
  words[kFreeSlot] = slot(+[](Buffer* self) { delete &Storage::of(self); });
  words[kBaseSlot] = slot(+[](Buffer* self) { return Storage::of(self).plain.pages().data(); });
  words[kInitSlot] = slot(init_tensor);
  words[kMemsetSlot] = slot(memset_tensor);
  words[kSetSlot] = slot(set_tensor);
  words[kGetSlot] = slot(get_tensor);
  words[host.layout.clear_slot] = slot(clear);
  words[host.layout.buffer_slots] = type;
  words[host.layout.buffer_slots + 1] = storage.release();
  return buffer;
}

std::size_t allocated_size(BufferType* /*type*/, const Tensor* tensor) {
  return or_abort([&] { return std::max(runtime().host.nbytes(tensor), packed_bytes(*tensor)); });
}

// Anyone may read a host buffer's tensors directly, so ours is none. But llama.cpp sizes its cache
// to the memory in a dry run, and counts only host buffers. Then there is no tensor to misread.
bool is_host(BufferType* /*type*/) {
  return Storage::count == 0;
}

}  // namespace

BufferType* new_buffer_type(ExtraBufferType& hooks) {
  const Host& host = runtime().host;
  void** words = new void*[host.layout.type_slots + 2]();
  words[kNameSlot] = slot(+[](BufferType*) { return "TILEMUL"; });
  words[kAllocSlot] = slot(allocate);
  words[host.layout.alignment_slot] = slot(+[](BufferType*) { return std::size_t{64}; });
  words[host.layout.alloc_size_slot] = slot(allocated_size);
  words[host.layout.type_slots - 1] = slot(is_host);
  words[host.layout.type_slots] = host.device;
  words[host.layout.type_slots + 1] = &hooks;
  return reinterpret_cast<BufferType*>(words);
}

}  // namespace tilemul::ggml
