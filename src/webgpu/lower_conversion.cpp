#include "core/integers.hpp"
#include "webgpu/job.hpp"
#include "webgpu/lower.hpp"

namespace tilemul::webgpu {
namespace {

namespace mx = formats::mx;
using core::Conversion;
using core::Offsets;

// As [N, K].
core::Matrix floats_of(const Conversion& conversion, const Conversion::Side& side) {
  const auto* packed = std::get_if<core::PackedFloats>(&side);
  if (packed == nullptr) return std::get<core::Matrix>(side);
  const formats::Type type = conversion.strided().type;
  return {packed->data, type, packed->layout.depth * size_of(type), size_of(type)};
}

// Shuffled scales have rows and blocks beyond the weights', which get their layout's filler.
void add_padding(const formats::QuantizedMatrix& to, const Operand& scales, const Box& box,
                 const Limits& limits, std::vector<Dispatch>& dispatches) {
  const mx::ScalePadding padding = mx::scale_padding(to.layout);
  Job job{.kernel = &kernel_of(Family::blocks), .filler = padding.filler};
  job.operands[kY] = scales;
  const std::int64_t depth = core::round_up(box[kK].end, padding.blocks * mx::kBlock);
  Box beside = box;
  beside[kK] = {box[kK].end, depth};
  Box below = box;
  below[kN] = {box[kN].end, to.scale_rows};
  below[kK].end = depth;
  for (const Box& margin : {beside, below}) {
    if (margin[kN].size() > 0 && margin[kK].size() > 0)
      add_dispatches(job, margin, limits, dispatches);
  }
}

}  // namespace

std::vector<Dispatch> lower(const Conversion& conversion, const Limits& limits,
                            const Addresses& addresses) {
  if (std::max(conversion.n, conversion.k) > INT32_MAX) {
    core::refuse("N and K are ", conversion.n, " and ", conversion.k,
                 ", but WebGPU takes each only below 2^31");
  }
  const auto* from = std::get_if<formats::QuantizedMatrix>(&conversion.from);
  const auto* to = std::get_if<formats::QuantizedMatrix>(&conversion.to);
  std::vector<Dispatch> dispatches;
  Slice slice(conversion.batch, addresses);
  for (bool more = true; more; more = slice.advance()) {
    const Box box = slice.box(1, conversion.n, conversion.k);
    Job job{.kernel = &kernel_of(conversion.format() != nullptr ? Family::blocks : Family::copy),
            .rule = conversion.rule};
    if (from != nullptr) {
      const auto weights =
          slice.mxfp4("the source", *from, conversion.k, &Offsets::b, &Offsets::scales);
      job.operands[kB] = weights.codes;
      job.operands[kScales] = weights.scales;
    } else {
      job.operands[kA] = slice.floats("the source", floats_of(conversion, conversion.from),
                                      &Offsets::b, kN, kK, kK);
    }
    const auto write = [&](const Operand& target) {
      job.operands[kY] = target;
      add_dispatches(job, box, limits, dispatches);
    };
    if (to == nullptr) {
      write(slice.floats("the destination", floats_of(conversion, conversion.to), &Offsets::y, kN,
                         kK, kK));
      continue;
    }
    // A kernel writes one operand, since the two may lie in different buffers or share their words.
    const auto weights =
        slice.mxfp4("the destination", *to, conversion.k, &Offsets::y, &Offsets::bias);
    write(weights.codes);
    write(weights.scales);
    if (mx::has_shuffled_scales(to->layout))
      add_padding(*to, weights.scales, box, limits, dispatches);
  }
  return dispatches;
}

}  // namespace tilemul::webgpu
