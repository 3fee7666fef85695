#include "webgpu/native/library.hpp"

#include <dlfcn.h>

#include <cstdlib>

#include "core/failure.hpp"

namespace tilemul::webgpu {
namespace {

constexpr std::uint32_t kOldestWgpuNative = 29;

void* open_library() {
  const char* named = std::getenv("TILEMUL_WEBGPU_LIBRARY");  // NOLINT(concurrency-mt-unsafe)
  if (named != nullptr && *named != '\0') {
    if (void* library = dlopen(named, RTLD_NOW | RTLD_LOCAL)) return library;
    core::fail(TILEMUL_DEVICE_ERROR, "TILEMUL_WEBGPU_LIBRARY could not be loaded: ", dlerror());
  }
  for (const char* name :
       {"libwgpu_native.so", "libwebgpu_dawn.so", "libwgpu_native.dylib", "libwebgpu_dawn.dylib"}) {
    if (void* library = dlopen(name, RTLD_NOW | RTLD_LOCAL)) return library;
  }
  core::fail(TILEMUL_DEVICE_ERROR,
             "neither wgpu-native nor Dawn is installed. Run `pip install wgpu`, and set "
             "TILEMUL_WEBGPU_LIBRARY to the libwgpu_native-release file in its resources folder");
}

}  // namespace

abi::Functions find_functions(const std::function<void*(const char*)>& find) {
  abi::Functions functions;
  // Older versions have the same names, and other layouts.
  if (const auto version = reinterpret_cast<std::uint32_t (*)()>(find("wgpuGetVersion"))) {
    functions.is_wgpu_native = true;
    // A build that was not given its version says 0.
    if (const std::uint32_t major = version() >> 24; major != 0 && major < kOldestWgpuNative) {
      core::fail(TILEMUL_DEVICE_ERROR, "wgpu-native is version ", major, ", but must be at least ",
                 kOldestWgpuNative);
    }
  }
  const auto resolve = [&]<class Function>(const char* name, Function& function) {
    function = reinterpret_cast<Function>(find(name));
    if (function == nullptr) core::fail(TILEMUL_DEVICE_ERROR, "the WebGPU library lacks ", name);
  };
#define TILEMUL_RESOLVE(name, ...) resolve("wgpu" #name, functions.name);
  TILEMUL_WEBGPU_FUNCTIONS(TILEMUL_RESOLVE)
  return functions;
}

abi::Functions load_functions() {
  void* library = open_library();
  return find_functions([&](const char* name) { return dlsym(library, name); });
}

}  // namespace tilemul::webgpu
