// One product given as flat fields: a row of CSV, a command's options or an object in a list. The
// sources spell the fields differently, and this is the one place that knows the spellings.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "bench/files/json.hpp"
#include "bench/workloads/listing.hpp"

namespace tilemul::bench {

// What holds for a source, where an entry does not say.
struct Convention {
  bool column_major = false;  // BLAS: D = op(A) op(B) is stored by columns
  std::string dtype;          // empty if the source has no default
  std::optional<bool> trans_b;
  Quantization quantize_a = Quantization::none;  // for MXFP4 weights
};

// Whether a column or an option of this name has any effect.
bool is_gemm_field(std::string_view name);

// What the options leave to a list that is row-major and has no defaults of its own.
inline Convention plain_convention(const ListDefaults& defaults) {
  return {false, defaults.dtype, defaults.trans_b ? std::optional(true) : std::nullopt};
}

// That of hipblaslt-bench and rocblas-bench.
inline Convention blas_convention(std::string dtype) {
  return {true, std::move(dtype), false};
}

Case read_gemm(const Json& fields, const Convention& convention, Listing& listing);
void add_gemm(const Json& fields, const Convention& convention, Listing& listing);

}  // namespace tilemul::bench
