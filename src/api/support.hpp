// What the command and the tests need beyond the public interfaces. This header is not installed,
// and the shared library does not export it. Failures throw tilemul::Error.
#pragma once

#include <tilemul/tilemul.hpp>

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace tilemul::support {

struct CpuInfo {
  std::string model;
  std::vector<std::string> isas;  // those that this CPU can run, best first
  std::int64_t l1_bytes = 0;      // data cache of one core
  std::int64_t l2_bytes = 0;
  std::int64_t l3_bytes = 0;
};
CpuInfo cpu_info();

// The instruction set that a CPU context runs.
std::string isa(const Context& context);

// A CPU context that runs the given instruction set, whatever TILEMUL_ISA says.
Context context_with_isa(const std::string& isa);

// One row of the kernel table.
struct KernelInfo {
  bool is_quantized() const { return format_info(weights) != nullptr; }

  std::string name{};  // as the first line of explain() gives it
  std::string isa{};
  DType weights = DType::f32;
  bool trans_b = false;  // reads weights stored [N, K], and not [K, N]
  int rows = 0;          // its tile
  int columns = 0;
  QuantizeA quantize_a = QuantizeA::none;  // those for int8 serve the mxfp4 mode too
  bool in_place_only = false;  // takes just standard and GGUF weights, unpacked, with K from 256
  DType a = DType::f32;        // what it takes A as
  bool packed_only = false;
  int format_index = 0;  // in the list of formats and their variants
  // Side arrays reach it if they have these.
  int group = 0;
  bool has_zeros = false;
};

// The kernels that this CPU can run.
std::vector<KernelInfo> kernels();

// A CPU context that uses this kernel, whatever the sizes, for calls whose B is dense
// and of the kernel's type and layout, or in any layout if that type is quantised. Rows that do not
// fill its tile go to its lower twins.
Context context_with_kernel(const KernelInfo& kernel);

// Ceilings. Each call is one short measurement on the context's threads, so that a caller can
// take them in turns with what it times.

// Floating-point operations per second of register-only f32 multiply-adds, for about `seconds`.
double measure_flops(const Context& context, double seconds);

// The same for the instructions that bf16 by bf16 uses.
double measure_bf16_flops(const Context& context, double seconds);

// The same for the byte multiply-adds that quantised A uses.
double measure_integer_ops(const Context& context, double seconds);

// Bytes per second of reading all the buffers, over as many whole passes as fit in `seconds`, and
// at least one.
double measure_read_bandwidth(const Context& context,
                              std::span<const std::span<const std::byte>> buffers, double seconds);

}  // namespace tilemul::support
