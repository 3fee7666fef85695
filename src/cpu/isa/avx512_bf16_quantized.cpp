// Quantised weights and a bf16 A for vdpbf16ps.
#include "cpu/decoders/mxfp4/bf16.hpp"
#include "cpu/isa/avx512_pair_codes.hpp"
#include "cpu/isa/tables.hpp"

namespace tilemul::cpu {
namespace {

struct Avx512Bf16Codes : Avx512PairCodes {
  // 8 x 32: 16 sums, and for each panel a word, its scales and its weights.
  static constexpr int kBf16DirectPanels[] = {4, 4, 4, 4, 2, 2, 2, 2};

  TILEMUL_INLINE static Vec multiply_pairs(Vec a, Vec b, Vec sum) {
    return _mm512_dpbf16_ps(sum, reinterpret_cast<__m512bh>(a), reinterpret_cast<__m512bh>(b));
  }
};

}  // namespace

constinit const quantized::Bf16Routines kAvx512Bf16Routines{
    .kernels = quantized::kernels::kPairKernels<Avx512Bf16Codes>,
    .decode = quantized::kernels::kPairDecoders<Avx512Bf16Codes>,
    .arrange = quantized::kernels::arrange_pairs<Avx512Bf16Codes>,
    .folds = {nullptr, nullptr,
              quantized::kernels::fold_to_bf16<Avx512Bf16Codes, quantized::Folding::e4m3>}};

}  // namespace tilemul::cpu
