#include "host.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <stdexcept>
#include <string>
#include <string_view>

namespace tilemul::ggml {

void* symbol_near(const void* address, const char* name) {
  Dl_info info{};
  void* library =
      dladdr(address, &info) != 0 ? dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : nullptr;
  if (library == nullptr) throw std::runtime_error("ggml is linked statically");
  // The library is never closed, since it must outlast our pointers into it.
  void* symbol = dlsym(library, name);
  if (symbol == nullptr) throw std::runtime_error(std::string("this ggml does not export ") + name);
  return symbol;
}

Host::Host(Registration& cpu) : cpu_(cpu) {}

int Host::number_of_op(const char* name) const {
  // ggml_op_name() does not check its argument, and every release has more operations than this.
  constexpr int kSurelyValid = 64;
  const char* (*name_of)(int) = find("ggml_op_name");
  for (int op = 0; op < kSurelyValid; ++op) {
    if (std::string_view(name_of(op)) == name) return op;
  }
  throw std::runtime_error(std::string("this ggml has no operation ") + name);
}

// Two layouts share a version number, so the number only narrows the choice. The length of a
// buffer's table shows in where a real buffer keeps its type.
Layout Host::measure_layout() const {
  const auto unknown = [&](const char* what) {
    return std::runtime_error("this ggml, with API version " + std::to_string(cpu_.api_version) +
                              ", has " + what + " of an unknown layout");
  };
  constexpr std::size_t kObjectHeader = 32;
  std::size_t (*tensor_overhead)() = find("ggml_tensor_overhead");
  const char* (*name_of)(const Tensor*) = find("ggml_get_name");
  const Tensor tensor{};
  if (tensor_overhead() != kObjectHeader + sizeof tensor || name_of(&tensor) != tensor.name.data())
    throw unknown("tensors");

  alignas(64) std::array<std::byte, 64> memory{};
  void (*free_buffer)(Buffer*) = find("ggml_backend_buffer_free");
  Buffer* buffer = buffer_from_ptr(memory.data(), memory.size());
  const auto* found = std::ranges::find_if(kLayouts, [&](const Layout& known) {
    return known.api_version == cpu_.api_version &&
           words_of(buffer)[known.buffer_slots] == type_of(buffer) &&
           words_of(buffer)[known.buffer_slots + 1] == memory.data();
  });
  free_buffer(buffer);
  if (found == kLayouts.end()) throw unknown("buffers");

  // Likewise a type's table ends where ggml looks for the device.
  std::array<void*, 32> type{};
  type[found->type_slots] = &type;
  if (device_of(reinterpret_cast<BufferType*>(&type)) != static_cast<void*>(&type))
    throw unknown("buffer types");
  return *found;
}

}  // namespace tilemul::ggml
