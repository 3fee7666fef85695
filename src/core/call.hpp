// Checks a call, once, and reduces it to what a backend needs.
#pragma once

#include <tilemul/tilemul.h>

#include <cstdint>

#include "core/gather.hpp"
#include "core/problem.hpp"
#include "core/weights.hpp"

namespace tilemul::core {

// Calls that only describe a product read no element, so they check no address.
enum class Addresses { checked, ignored };

// Writes the shape of Y and returns its rank.
int result_shape(const tilemul_view* a, const tilemul_view* b,
                 const tilemul_matmul_options& options, std::int64_t* shape);

Problem make_problem(tilemul_device device, const tilemul_view* a, const tilemul_view* b,
                     const tilemul_view* y, const tilemul_matmul_options& options,
                     Addresses addresses);

// It reads the index, if addresses are checked and it is in the CPU's memory.
Gather make_gather(tilemul_device device, const tilemul_view* a, const tilemul_view* b,
                   const tilemul_view* index, const tilemul_view* y,
                   const tilemul_matmul_options& options, Addresses addresses);

// op(b), for packing or unpacking.
Weights make_weights(tilemul_device device, const tilemul_view* b,
                     const tilemul_pack_options& options);

}  // namespace tilemul::core
