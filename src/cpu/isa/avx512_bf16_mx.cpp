// MXFP4 weights and a bf16 A for vdpbf16ps.
#include "cpu/isa/avx512_pair_codes.hpp"
#include "cpu/isa/tables.hpp"
#include "cpu/kernels/mx/pairs.hpp"

namespace tilemul::cpu {
namespace {

struct Avx512Bf16Mx : Avx512PairCodes {
  // 8 x 32: 16 sums, and for each panel a word, its scales and its weights.
  static constexpr int kMxPairPanels[] = {4, 4, 4, 4, 2, 2, 2, 2};

  TILEMUL_INLINE static Vec multiply_pairs(Vec a, Vec b, Vec sum) {
    return _mm512_dpbf16_ps(sum, reinterpret_cast<__m512bh>(a), reinterpret_cast<__m512bh>(b));
  }
};

constexpr auto kKernels = mx::kernels::list_pair_kernels<Avx512Bf16Mx>(
    {std::size(Avx512::kOuterPanels), std::end(Avx512::kOuterPanels)[-1]},
    std::make_index_sequence<std::size(Avx512Bf16Mx::kMxPairPanels)>{});

}  // namespace

constinit const mx::PairRoutines kAvx512MxPairs =
    mx::kernels::describe_pairs<Avx512Bf16Mx>(kKernels);

}  // namespace tilemul::cpu
