#include "core/dtypes.hpp"

#include "formats/list.hpp"

namespace tilemul::core {
namespace {

using formats::Type;

constexpr auto kTable = [] {
  constexpr std::size_t kPlainTypes = 6;
  std::array<DType, kPlainTypes + formats::kFormats.size()> table{};
  table[TILEMUL_F32] = {"f32", Accepts::floats, 4, Type::f32};
  table[TILEMUL_F16] = {"f16", Accepts::floats, 2, Type::f16};
  table[TILEMUL_BF16] = {"bf16", Accepts::floats, 2, Type::bf16};
  table[TILEMUL_E8M0] = {"e8m0", Accepts::scales, 1};
  table[TILEMUL_I32] = {"i32", Accepts::index, 4};
  table[TILEMUL_I64] = {"i64", Accepts::index, 8};
  for (const formats::Descriptor& format : formats::kFormats) {
    table[format.dtype] = {.name = format.name, .role = Accepts::quantized, .format = &format};
  }
  return table;
}();

}  // namespace

constinit const std::span<const DType> kDTypes = kTable;

}  // namespace tilemul::core
