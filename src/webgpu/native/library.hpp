// An implementation of webgpu.h, found at run time, and what all its users need.
#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <memory>
#include <thread>
#include <tuple>

#include "webgpu/native/abi.hpp"

namespace tilemul::webgpu {

// Holds one reference.
using Owned = std::unique_ptr<void, void (*)(abi::Handle)>;

// `find` takes a name such as "wgpuCreateInstance".
abi::Functions find_functions(const std::function<void*(const char*)>& find);

// Those of the library that TILEMUL_WEBGPU_LIBRARY names, or else of wgpu-native or Dawn on the
// loader's path. It stays loaded.
abi::Functions load_functions();

template <class... Results>
struct Answer {
  std::uint32_t status = 0;
  std::tuple<Results...> results;
  std::string message;
};

// Calls `ask` with a callback, and waits for that. wgpu-native cannot wait for a future, so this
// polls.
template <class... Results, class Ask>
Answer<Results...> await(const abi::Functions& wgpu, abi::Handle instance, const Ask& ask) {
  Answer<Results...> answer;
  std::atomic<bool> is_done = false;
  const auto callback = [](std::uint32_t status, Results... results, abi::StringView message,
                           void* to, void* flag) {
    *static_cast<Answer<Results...>*>(to) = {status, {results...}, message.text()};
    *static_cast<std::atomic<bool>*>(flag) = true;
  };
  ask(abi::CallbackInfo<Results...>{.callback = callback, .first = &answer, .second = &is_done});
  // Short work is not held up by a sleep, and long work does not burn a core.
  const auto drowsy = std::chrono::steady_clock::now() + std::chrono::milliseconds(5);
  while (!is_done) {
    wgpu.InstanceProcessEvents(instance);
    if (!is_done && std::chrono::steady_clock::now() > drowsy) {
      std::this_thread::sleep_for(std::chrono::microseconds(50));
    } else {
      std::this_thread::yield();
    }
  }
  return answer;
}

}  // namespace tilemul::webgpu
