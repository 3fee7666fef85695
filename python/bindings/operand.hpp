// Views of the arrays that Python passes. _describe.py describes each as one of:
//
//   a DLPack capsule
//   (object with the buffer protocol, tilemul_dtype)
//   (data, scales, layout, tilemul_dtype, modifiers, group, rows) for quantised weights, with None
//     for the arrays that they lack
//   a PackedHandle
#pragma once

#include <nanobind/nanobind.h>
#include <tilemul/tilemul.h>

#include <array>
#include <cstdint>
#include <memory>
#include <utility>

namespace tilemul::python {

namespace nb = nanobind;

struct PackedHandle {
  PackedHandle(tilemul_packed* owned, nb::object lender)
      : packed(owned, tilemul_packed_destroy), memory(std::move(lender)) {}
  std::shared_ptr<tilemul_packed> packed;
  nb::object memory;  // on a GPU, what keeps the array that holds the weights
};

// The description must outlive it.
class Operand {
 public:
  enum class Holds { numbers, index, bytes, side };

  Operand(nb::handle description, const char* name, Holds holds = Holds::numbers);
  Operand(const Operand&) = delete;
  Operand& operator=(const Operand&) = delete;

  const tilemul_view* view() const { return &view_; }
  tilemul_device device() const { return view_.device; }

  void require_device_of(const Operand& other) const {
    if (device().type != other.device().type || device().index != other.device().index)
      refuse_device_of(other);
  }

 private:
  struct Buffer : Py_buffer {
    Buffer() : Py_buffer{} {}
    Buffer(const Buffer&) = delete;
    Buffer& operator=(const Buffer&) = delete;
    ~Buffer() { PyBuffer_Release(this); }
  };

  [[noreturn]] void refuse_device_of(const Operand& other) const;
  void read_buffer(nb::handle object, tilemul_dtype dtype);
  void read_quantized(const nb::tuple& parts, const char* name);
  void read_scaling(const nb::tuple& parts);

  const char* name_;
  tilemul_view view_{};
  Buffer buffer_;
  std::array<std::int64_t, TILEMUL_MAX_RANK> shape_;
  std::array<std::int64_t, TILEMUL_MAX_RANK> strides_;
  std::unique_ptr<Operand> data_;
  std::unique_ptr<Operand> scales_;
  std::unique_ptr<Operand> modifiers_;
  tilemul_scaling scaling_;
};

nb::tuple shape_tuple(const std::int64_t* shape, int rank);

}  // namespace tilemul::python
