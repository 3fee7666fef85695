#include "core/dtypes.hpp"

#include "formats/list.hpp"

namespace tilemul::core {
namespace {

using formats::SideType;
using formats::Type;

constexpr auto kTable = [] {
  constexpr std::size_t kPlainTypes = 8;
  constexpr auto kIsListed = &formats::Descriptor::is_first_variant;
  std::array<DType, kPlainTypes + std::ranges::count_if(formats::kFormats, kIsListed)> table{};
  table[TILEMUL_F32] = {"f32", Accepts::floats, 4, Type::f32, SideType::f32};
  table[TILEMUL_F16] = {"f16", Accepts::floats, 2, Type::f16, SideType::f16};
  table[TILEMUL_BF16] = {"bf16", Accepts::floats, 2, Type::bf16, SideType::bf16};
  table[TILEMUL_E8M0] = {"e8m0", Accepts::scales, 1};
  table[TILEMUL_I32] = {"i32", Accepts::index, 4};
  table[TILEMUL_I64] = {"i64", Accepts::index, 8};
  table[TILEMUL_U8] = {.name = "u8", .role = Accepts::bytes, .side_type = SideType::u8};
  table[TILEMUL_E4M3] = {.name = "e4m3", .role = Accepts::e4m3, .side_type = SideType::e4m3};
  for (const formats::Descriptor& format : formats::kFormats) {
    if (!format.is_first_variant()) continue;
    table[format.dtype] = {.name = format.name, .role = Accepts::quantized, .format = &format};
  }
  return table;
}();

}  // namespace

constinit const std::span<const DType> kDTypes = kTable;

}  // namespace tilemul::core
