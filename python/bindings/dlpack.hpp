// DLPack capsules, in and out. nanobind's own import would hide why an array is refused, and may
// convert it.
#pragma once

#include <nanobind/nanobind.h>
#include <tilemul/tilemul.h>

namespace tilemul::python {

namespace nb = nanobind;

// Takes DLPack's numbers. `name` is for messages.
tilemul_device device_of(std::int32_t type, std::int32_t index, const char* name);

// The view lasts as long as the capsule, which is not consumed.
tilemul_view view_of_capsule(nb::handle capsule, const char* name);

// Tells a capsule's consumer that a write would be lost. One without a version has no such flags.
void mark_as_read_only_copy(nb::handle capsule);

// An object that exports these dense 16-bit integers as bf16, which NumPy cannot do.
nb::object export_as_bf16(nb::handle bits);

}  // namespace tilemul::python
