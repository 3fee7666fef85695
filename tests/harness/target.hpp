// A target is a context together with the way that operands reach its device and come back.
// Conformance tests know nothing else of a backend, so a new one is tested by being listed in
// targets.cpp.
#pragma once

#include <tilemul/tilemul.hpp>

#include <cstddef>
#include <memory>
#include <ostream>
#include <span>
#include <string>
#include <vector>

namespace tilemul::test {

class DeviceMemory {
 public:
  virtual ~DeviceMemory() = default;
  virtual std::byte* data() const = 0;
  // Waits for the device, and copies the bytes to the host.
  virtual std::vector<std::byte> fetch() const = 0;
};

// Memory lies between two inaccessible pages, but can touch only one of them.
enum class Guard { after, before };
enum class Access { read, write };

std::unique_ptr<DeviceMemory> guarded_host_memory(std::span<const std::byte> contents, Guard guard,
                                                  Access access);

struct Target {
  std::string name = "cpu";
  Context context = Context();
  decltype(&guarded_host_memory) place = guarded_host_memory;
  // What it can do with A before MXFP4 weights.
  std::vector<QuantizeA> modes = {QuantizeA::none, QuantizeA::int8, QuantizeA::mxfp4};
  // A result under this may come out as any other such value, or zero.
  double flushed_below = 0;
};

// A workspace. It starts as NaN, so that a call which counts on zeros or on an earlier call goes
// wrong.
inline std::unique_ptr<DeviceMemory> dirty_memory(const Target& target, std::size_t bytes,
                                                  Guard guard) {
  return target.place(std::vector(bytes, std::byte{0xFF}), guard, Access::write);
}

inline void PrintTo(const Target& target, std::ostream* out) {
  *out << target.name;
}

}  // namespace tilemul::test
