#include "operand.hpp"

#include <algorithm>
#include <string>

#include "dlpack.hpp"
#include "runtime.hpp"

namespace tilemul::python {
namespace {

// For plain arrays. The library would name these types its own way.
void require_type(tilemul_dtype dtype, const char* name, Operand::Holds holds) {
  constexpr std::array kNames = {"float32", "float16", "bfloat16", "mxfp4",
                                 "uint8",   "int32",   "int64"};
  const char* wanted = nullptr;
  if (holds == Operand::Holds::numbers && dtype > TILEMUL_BF16)
    wanted = "float32, float16 or bfloat16";
  if (holds == Operand::Holds::index && dtype < TILEMUL_I32) wanted = "int32 or int64";
  if (holds == Operand::Holds::bytes && dtype != TILEMUL_E8M0) wanted = "uint8";
  if (holds == Operand::Holds::side && dtype > TILEMUL_E8M0) wanted = "floats or uint8";
  if (wanted != nullptr)
    nb::raise_type_error("%s is %s, but must be %s", name, kNames.at(dtype), wanted);
}

[[noreturn]] void refuse(const char* name, const char* cause) {
  throw nb::value_error((std::string(name) + cause).c_str());
}

}  // namespace

Operand::Operand(nb::handle description, const char* name, Holds holds) : name_(name) {
  if (PyTuple_Check(description.ptr())) {
    const auto parts = nb::borrow<nb::tuple>(description);
    if (parts.size() > 2) {
      read_quantized(parts, name);
      return;
    }
    read_buffer(parts[0], nb::cast<tilemul_dtype>(parts[1]));
  } else if (nb::isinstance<PackedHandle>(description)) {
    view_ = *tilemul_packed_view(nb::cast<const PackedHandle&>(description).packed.get());
    return;
  } else {
    view_ = view_of_capsule(description, name);
  }
  require_type(view_.dtype, name, holds);
}

void Operand::refuse_device_of(const Operand& other) const {
  PyErr_Format(PyExc_ValueError, "%s is on %s, but %s is on %s", name_, name_of(device()).c_str(),
               other.name_, name_of(other.device()).c_str());
  throw nb::python_error();
}

// The format is not asked for, since the protocol has none for bf16.
void Operand::read_buffer(nb::handle object, tilemul_dtype dtype) {
  if (PyObject_GetBuffer(object.ptr(), &buffer_, PyBUF_STRIDES) != 0) throw nb::python_error();
  static_assert(PyBUF_MAX_NDIM <= TILEMUL_MAX_RANK);
  for (int axis = 0; axis < buffer_.ndim; ++axis) {
    shape_[axis] = buffer_.shape[axis];
    strides_[axis] = buffer_.strides[axis] / buffer_.itemsize;
  }
  view_.data = buffer_.buf;
  view_.dtype = dtype;
  view_.rank = buffer_.ndim;
  view_.shape = shape_.data();
  view_.strides = strides_.data();
  view_.flags = buffer_.readonly != 0 ? TILEMUL_VIEW_READ_ONLY : 0;
}

void Operand::read_quantized(const nb::tuple& parts, const char* name) {
  data_ = std::make_unique<Operand>(parts[0], "data", Holds::bytes);
  view_ = *data_->view();
  if (view_.rank < 1 || view_.rank > TILEMUL_MAX_RANK) refuse(name, " must have 1 to 64 axes");
  view_.dtype = nb::cast<tilemul_dtype>(parts[3]);
  const tilemul_format* format = tilemul_format_info(view_.dtype);
  if (format == nullptr) refuse(name, " is in no format of quantised weights");
  view_.layout = nb::cast<std::int32_t>(parts[2]);
  const bool has_mx_scales = !parts[1].is_none() && format->has_scaling == 0;
  if (has_mx_scales) {
    scales_ = std::make_unique<Operand>(parts[1], "scales", Holds::bytes);
    view_.layout_data = scales_->view();
  }
  if (format->has_scaling != 0) read_scaling(parts);
  if (scales_) scales_->require_device_of(*data_);

  std::int64_t dense = 1;
  for (int axis = view_.rank - 1; axis >= 0; --axis) {
    shape_[axis] = view_.shape[axis];
    strides_[axis] = view_.strides != nullptr ? view_.strides[axis] : dense;
    dense *= shape_[axis];
  }
  int last = view_.rank - 1;
  if (has_mx_scales && last == scales_->view()->rank && last > 0) {  // [..., K / 32, 16]
    if (dense > 0 && shape_[last - 1] > 1 && strides_[last - 1] != shape_[last])
      refuse(name, " has gaps between the blocks of a row");
    shape_[last - 1] *= shape_[last];
    strides_[last - 1] = strides_[last];
    view_.rank = last--;
  }
  if (dense == 0) strides_[last] = 1;
  // Scales that lie apart take a byte for each group out of a block.
  const int block_bytes = format->block_bytes - (has_mx_scales ? format->block / format->group : 0);
  shape_[last] = shape_[last] / block_bytes * format->block;
  view_.shape = shape_.data();
  view_.strides = strides_.data();
}

// Arrays of bytes all come as one type, and the format says what they mean.
void Operand::read_scaling(const nb::tuple& parts) {
  const auto read = [](std::unique_ptr<Operand>& side, nb::handle description, const char* name,
                       tilemul_dtype of_bytes) {
    side = std::make_unique<Operand>(description, name, Holds::side);
    if (side->view_.dtype == TILEMUL_E8M0) side->view_.dtype = of_bytes;
    return side->view();
  };
  scaling_ = TILEMUL_SCALING_INIT;
  scaling_.scales = read(scales_, parts[1], "scales", TILEMUL_E4M3);
  if (!parts[4].is_none() && view_.dtype == TILEMUL_NVFP4) {
    scaling_.tensor_scale = read(modifiers_, parts[4], "tensor_scale", TILEMUL_U8);
  } else if (!parts[4].is_none()) {
    scaling_.zeros = read(modifiers_, parts[4], "zeros", TILEMUL_U8);
  }
  scaling_.group = nb::cast<std::int64_t>(parts[5]);
  scaling_.rows = nb::cast<std::int64_t>(parts[6]);
  view_.layout_data = &scaling_;
}

nb::tuple shape_tuple(const std::int64_t* shape, int rank) {
  nb::list extents;
  std::for_each_n(shape, rank, [&](std::int64_t extent) { extents.append(extent); });
  return nb::tuple(extents);
}

}  // namespace tilemul::python
