#include "dlpack.hpp"

#include <nanobind/ndarray.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace tilemul::python {
namespace {

namespace dl = nb::dlpack;
using Code = dl::dtype_code;

// DLManagedTensorVersioned.
struct Versioned {
  std::uint32_t major;
  std::uint32_t minor;
  void* manager;
  void (*deleter)(Versioned*);
  std::uint64_t flags;
  dl::dltensor tensor;
};
// What is written to a copy would be lost.
constexpr std::uint64_t kReadOnlyOrCopied = 3;

constexpr dl::dtype dtype_of(Code code, std::uint8_t bits, std::uint16_t lanes = 1) {
  return {static_cast<std::uint8_t>(code), bits, lanes};
}

std::string name_of(dl::dtype type) {
  constexpr std::array kFamilies = {"int", "uint", "float", "handle", "bfloat", "complex"};
  if (type.code == static_cast<std::uint8_t>(Code::Bool)) return "bool";
  const std::string bits = std::to_string(type.bits);
  const std::string lanes = type.lanes == 1 ? "" : std::to_string(type.lanes).insert(0, 1, 'x');
  if (type.code < kFamilies.size()) return kFamilies[type.code] + bits + lanes;
  if (type.code <= static_cast<std::uint8_t>(Code::Float4_E2M1FN)) return "float" + bits + lanes;
  return "of DLPack type " + std::to_string(type.code);
}

// The bytes of quantised weights, data and scales alike, are given as TILEMUL_E8M0.
tilemul_dtype translate(dl::dtype type, const char* name) {
  if (type == dtype_of(Code::Float, 32)) return TILEMUL_F32;
  if (type == dtype_of(Code::Bfloat, 16)) return TILEMUL_BF16;
  if (type == dtype_of(Code::Float, 16)) return TILEMUL_F16;
  if (type == dtype_of(Code::Int, 64)) return TILEMUL_I64;
  if (type == dtype_of(Code::Int, 32)) return TILEMUL_I32;
  if (type == dtype_of(Code::UInt, 8) || type == dtype_of(Code::Float8_E8M0FNU, 8) ||
      type == dtype_of(Code::Float4_E2M1FN, 4, 2)) {
    return TILEMUL_E8M0;
  }
  nb::raise_type_error("%s is %s, which tilemul does not take, and never converts", name,
                       name_of(type).c_str());
}

}  // namespace

tilemul_device device_of(std::int32_t type, std::int32_t index, const char* name) {
  switch (type) {
    case nb::device::cpu::value:
    case nb::device::cuda_host::value:
    case nb::device::rocm_host::value: return {};
    case nb::device::cuda::value:
    case nb::device::cuda_managed::value: return {TILEMUL_DEVICE_CUDA, index};
    case nb::device::rocm::value: return {TILEMUL_DEVICE_HIP, index};
    default:
      PyErr_Format(PyExc_ValueError,
                   "%s is on a device of DLPack type %d, which is none of the CPU, CUDA and ROCm",
                   name, type);
      throw nb::python_error();
  }
}

tilemul_view view_of_capsule(nb::handle capsule, const char* name) {
  tilemul_view view{};
  const dl::dltensor* tensor = nullptr;
  if (PyCapsule_IsValid(capsule.ptr(), "dltensor") != 0) {
    tensor = static_cast<const dl::dltensor*>(PyCapsule_GetPointer(capsule.ptr(), "dltensor"));
  } else if (PyCapsule_IsValid(capsule.ptr(), "dltensor_versioned") != 0) {
    const auto* versioned =
        static_cast<const Versioned*>(PyCapsule_GetPointer(capsule.ptr(), "dltensor_versioned"));
    if (versioned->major != 1) {
      nb::raise_type_error("%s uses DLPack %u, and not 1", name, versioned->major);
    }
    if ((versioned->flags & kReadOnlyOrCopied) != 0) view.flags = TILEMUL_VIEW_READ_ONLY;
    tensor = &versioned->tensor;
  } else {
    nb::raise_type_error("%s gave something other than a fresh DLPack capsule", name);
  }

  view.device = device_of(tensor->device.device_type, tensor->device.device_id, name);
  if (tensor->data != nullptr)
    view.data = static_cast<std::byte*>(tensor->data) + tensor->byte_offset;
  view.dtype = translate(tensor->dtype, name);
  view.rank = tensor->ndim;
  view.shape = tensor->shape;
  view.strides = tensor->strides;
  return view;
}

void mark_as_read_only_copy(nb::handle capsule) {
  if (PyCapsule_IsValid(capsule.ptr(), "dltensor_versioned") == 0) return;
  static_cast<Versioned*>(PyCapsule_GetPointer(capsule.ptr(), "dltensor_versioned"))->flags |=
      kReadOnlyOrCopied;
}

nb::object export_as_bf16(nb::handle bits) {
  const auto array = nb::cast<nb::ndarray<std::uint16_t, nb::c_contig>>(bits, false);
  const std::vector<std::size_t> shape(array.shape_ptr(), array.shape_ptr() + array.ndim());
  return nb::cast(nb::ndarray<nb::array_api>(array.data(), shape.size(), shape.data(), bits,
                                             nullptr, dtype_of(Code::Bfloat, 16),
                                             nb::device::cpu::value));
}

}  // namespace tilemul::python
