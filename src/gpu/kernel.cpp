#include "gpu/kernel.hpp"

#include <array>

#include "gpu/kernels/list.hpp"

namespace tilemul::gpu {
namespace {

using formats::Type;

constexpr Kernel gemv(const char* name, Family family, int columns, int depth, Type weights) {
  Kernel kernel{name, family, 1, columns, depth, kGemvThreads, kGemvBlocksPerSm, kGemvSharedBytes};
  kernel.keeps_totals = false;
  kernel.b_along_k = family == Family::dot;
  kernel.weights = weights;
  return kernel;
}

constexpr int per_chunk(Type type) {
  return static_cast<int>(16 / formats::size_of(type));
}

template <class Shape>
constexpr Kernel tiled(const char* name, Family family, bool b_along_k = false) {
  Kernel kernel{name,          family,          Shape::kRows,        Shape::kColumns,
                Shape::kDepth, Shape::kThreads, Shape::kBlocksPerSm, Shape::kSharedBytes};
  kernel.keeps_totals = Shape::kKeepsTotals;
  kernel.b_along_k = b_along_k;
  return kernel;
}

template <int Rows, int Columns>
constexpr Kernel wgmma(const char* name, const char* plain_name) {
  Kernel kernel = tiled<WgmmaShape<Rows, Columns>>(name, Family::wgmma);
  kernel.plain_name = plain_name;
  return kernel;
}

template <class Shape>
constexpr Kernel mx_kernel(const char* name, Family family) {
  Kernel kernel = tiled<Shape>(name, family, true);
  kernel.pieces = Shape::kPieces;
  return kernel;
}

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names and literals.
#define TILEMUL_DOT(columns, along, type)                                                \
  gemv("dot_" #columns "_" #type, Family::dot, columns, per_chunk(Type::type) * (along), \
       Type::type),
#define TILEMUL_AXPY(columns, type)                       \
  gemv("axpy_" #columns "_" #type, Family::axpy, columns, \
       kGemvThreads* per_chunk(Type::type) / (columns), Type::type),
#define TILEMUL_FLAT(rows, columns)                                                       \
  tiled<FlatShape<rows, columns>>("flat_" #rows "x" #columns "_kn", Family::flat, false), \
      tiled<FlatShape<rows, columns>>("flat_" #rows "x" #columns "_nk", Family::flat, true),
#define TILEMUL_FMA(rows, columns) \
  tiled<FmaShape<rows, columns>>("fma_" #rows "x" #columns, Family::fma),
#define TILEMUL_MMA(rows, columns) \
  tiled<MmaShape<rows, columns>>("mma_" #rows "x" #columns, Family::mma),
#define TILEMUL_MX(name, ...) mx_kernel<MxShape<MxSizes __VA_ARGS__>>(#name, Family::mx),
#define TILEMUL_MFMA(rows, columns)                                                    \
  tiled<MfmaShape<rows, columns, 4>>("mfmaf32_" #rows "x" #columns, Family::mfma_f32), \
      tiled<MfmaShape<rows, columns, 2>>("mfma_" #rows "x" #columns, Family::mfma),
#define TILEMUL_MFMA_MX(name, ...) \
  mx_kernel<MxShape<amd_sizes(__VA_ARGS__)>>(#name, Family::mfma_mx),
#define TILEMUL_MFMA_FP4(name, ...) \
  mx_kernel<MxShape<fp4_sizes(__VA_ARGS__)>>(#name, Family::mfma_fp4),
#define TILEMUL_WGMMA(rows, columns) \
  wgmma<rows, columns>("wgmma_" #rows "x" #columns, "wgmma_" #rows "x" #columns "_plain"),
// NOLINTEND(bugprone-macro-parentheses)

// clang-format off
constexpr std::array kKernels{
    Kernel{"combine_parts", Family::mover, 1, 4 * kCombineThreads, 1, kCombineThreads, 1, 0},
    Kernel{"copy_matrix", Family::mover, kCopyTile, kCopyTile, 1, kCopyThreads, 1, kCopySharedBytes},
    Kernel{"align_lines", Family::mover, 1, 1, 1, kAlignThreads, 1, 0},
    Kernel{"convert_mxfp4", Family::mover, kConvertTile, kConvertTile, 1, kConvertThreads, 1, 0},
    TILEMUL_MX_KERNELS(TILEMUL_MX)
    TILEMUL_DOT_KERNELS(TILEMUL_DOT)
    TILEMUL_AXPY_KERNELS(TILEMUL_AXPY)
    TILEMUL_MFMA_KERNELS(TILEMUL_MFMA)
    TILEMUL_MFMA_MX_KERNELS(TILEMUL_MFMA_MX)
    TILEMUL_MFMA_FP4_KERNELS(TILEMUL_MFMA_FP4)
    TILEMUL_FLAT_KERNELS(TILEMUL_FLAT)
    TILEMUL_FMA_KERNELS(TILEMUL_FMA)
    TILEMUL_MMA_KERNELS(TILEMUL_MMA)
    TILEMUL_WGMMA_KERNELS(TILEMUL_WGMMA)};
// clang-format on

}  // namespace

bool Kernel::runs_on(const Device& device) const {
  switch (family) {
    case Family::dot:
    case Family::axpy:
    case Family::mover: return true;
    case Family::flat:
    case Family::fma:
    case Family::mma:
    case Family::mx: return device.vendor == Vendor::nvidia;
    case Family::wgmma: return device.has_wgmma;
    case Family::mfma_f32:
    case Family::mfma:
    case Family::mfma_mx: return device.vendor == Vendor::amd;
    case Family::mfma_fp4: return device.has_fp4;
  }
  return false;
}

std::span<const Kernel> all_kernels() {
  return kKernels;
}

std::span<const Kernel> product_kernels() {
  return all_kernels().subspan(4);
}

const Kernel& combine_kernel() {
  return kKernels[0];
}

const Kernel& align_kernel() {
  return kKernels[2];
}

const Kernel& copy_kernel() {
  return kKernels[1];
}

const Kernel& convert_kernel() {
  return kKernels[3];
}

}  // namespace tilemul::gpu
