#include "cpu/quantized/prepare.hpp"

#include <algorithm>
#include <cstring>

#include "core/buffer.hpp"
#include "cpu/block.hpp"

namespace tilemul::cpu::quantized {
namespace {

template <class Element, int Group>
void put_evens_first(std::byte* row, std::int64_t slices) {
  using Run = std::array<Element, Group>;
  for (std::byte* at = row; at != row + slices * kSlice * sizeof(Element); at += sizeof(Run)) {
    Run given;
    Run sorted;
    std::memcpy(&given, at, sizeof given);
    for (int i = 0; i < Group / 2; ++i) {
      sorted[i] = given[2 * i];
      sorted[Group / 2 + i] = given[2 * i + 1];
    }
    std::memcpy(at, &sorted, sizeof sorted);
  }
}

// See evens_first().
template <class Element>
void follow_order_of(const formats::QuantizedMatrix& weights, std::byte* row, std::int64_t slices) {
  const formats::Format& format = *weights.format;
  const bool is_in_pairs = format.has_side_arrays() ? format.block_bytes < format.block
                                                    : has_scales_apart(weights.layout);
  if (!is_in_pairs) return;
  format.group == kSlice ? put_evens_first<Element, kSlice>(row, slices)
                         : put_evens_first<Element, kSlice / 2>(row, slices);
}

}  // namespace

void prepare(const core::Problem& problem, const Plan& plan, const InstructionSet& isa,
             std::int64_t offset, std::int64_t chunk, std::int64_t begin, std::int64_t end,
             std::byte* prepared) {
  const std::int64_t slices = std::min(kChunkSlices, problem.k / kSlice - chunk * kChunkSlices);
  const formats::Descriptor& format = *problem.quantized->format;
  if (takes_bf16(plan.family)) {
    std::byte* to = prepared + plan.a_offset(begin, chunk * kChunkSlices);
    copy_rows_of_a(problem, isa, Type::bf16, offset, begin, end - begin, chunk * kChunk,
                   slices * kSlice, to, plan.a_row_stride);
    for (std::int64_t r = 0; r < end - begin; ++r, to += plan.a_row_stride) {
      if (format.is_exact_in_bf16) {
        isa.quantized_bf16->arrange(to, slices, formats::mx::order_of(problem.quantized->layout));
      } else {
        follow_order_of<std::uint16_t>(*problem.quantized, to, slices);
      }
    }
    return;
  }
  const Int8Decoding& int8 = isa.quantized->formats[format.index].int8;
  const RoundA round = problem.quantize_a == core::QuantizeA::mxfp4 ? int8.round_to_codes
                                                                    : isa.quantized->int8->round;
  const bool rounds = takes_int8(plan.family);
  alignas(core::kCacheLine) std::array<float, kPanel * kChunk> buffer;
  for (std::int64_t first = begin; first < end; first += kPanel) {
    const std::int64_t rows = std::min(kPanel, end - first);
    std::byte* to = prepared + plan.a_offset(first, chunk * kChunkSlices);
    std::byte* floats = rounds ? reinterpret_cast<std::byte*>(buffer.data()) : to;
    const std::int64_t stride = rounds ? kChunk * size_of(Type::f32) : plan.a_row_stride;
    copy_rows_of_a(problem, isa, Type::f32, offset, first, rows, chunk * kChunk, slices * kSlice,
                   floats, stride);
    for (std::int64_t r = 0; r < rows; ++r) {
      auto* values = reinterpret_cast<float*>(floats + r * stride);
      follow_order_of<float>(*problem.quantized, floats + r * stride, slices);
      if (rounds) round(values, slices, plan.route->form, to + r * plan.a_row_stride);
      if (plan.family == Family::int8_dot) int8.arrange_for_dot(to + r * plan.a_row_stride, slices);
    }
  }
}

int preparing_workers(std::int64_t elements, int workers) {
  constexpr double kCyclesPerElement = 1.6;
  return workers_for(static_cast<double>(elements) * kCyclesPerElement, workers);
}

}  // namespace tilemul::cpu::quantized
