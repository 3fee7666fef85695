// What all calls from Python share: a context for each device, the threads or the stream that an
// array library lends, and the way that they fail.
#pragma once

#include <nanobind/nanobind.h>
#include <tilemul/tilemul.h>

#include <cstddef>
#include <cstdint>
#include <string>

#include "gil.hpp"

namespace tilemul::python {

namespace nb = nanobind;

// Raises the exception that stands for a failure.
void check(tilemul_status status);

// As tilemul_context_create() takes it.
std::string name_of(tilemul_device device);

// All that follows needs the GIL.

tilemul_context* context_of(tilemul_device device = {});

// As tilemul_set_num_threads(), for every call on the CPU.
void set_num_threads(std::int32_t count);

// Takes the addresses of torch_parallel_for and torch_get_num_threads. If the first is 0, calls on
// tensors keep to PyTorch's count, but run on our own threads.
void borrow_torch_threads(std::uintptr_t parallel_for, std::uintptr_t get_num_threads);

// Calls `library.allocate`, which returns an array and its description. See _library.py.
nb::tuple allocate(nb::handle library, const nb::tuple& shape, tilemul_dtype dtype);

// Bytes from a library's allocator. It may reuse them once `owner` is dropped, and on a GPU it does
// so in the order of its stream.
struct Memory {
  Memory() = default;
  Memory(nb::handle library, std::size_t bytes);

  nb::object owner;
  void* data = nullptr;
  std::size_t size = 0;
};

// Where one call runs: on a library's stream on a GPU, and perhaps on its threads on the CPU.
class Site {
 public:
  Site(tilemul_device device, nb::handle library);

  bool is_gpu() const { return is_gpu_; }
  bool flushes_subnormals() const { return flushes_subnormals_; }
  tilemul_context* context() const { return context_; }
  void* stream() const { return stream_; }
  const tilemul_executor* executor() const { return lent_.num_threads > 0 ? &lent_ : nullptr; }

  // Checks the status of call(context), which runs without the GIL.
  template <class Call>
  void run(const Call& call) const {
    const tilemul_status status = without_gil([&] { return call(context_); });
    if (is_gpu_) keep_borrowed_arrays();
    check(status);
  }

 private:
  void keep_borrowed_arrays() const;
  void follow_torch();

  nb::handle library_;
  bool is_gpu_;
  bool flushes_subnormals_ = false;
  tilemul_context* context_;
  void* stream_ = nullptr;
  tilemul_executor lent_{};
};

}  // namespace tilemul::python
