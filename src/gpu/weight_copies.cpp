#include "gpu/weight_copies.hpp"

#include <utility>

#include "core/integers.hpp"
#include "gpu/mx_operand.hpp"
#include "gpu/operands.hpp"
#include "gpu/slices.hpp"

namespace tilemul::gpu {
namespace {

namespace mx = formats::mx;
using core::Offsets;

void copy_floats(Driver& driver, const core::Conversion& job, void* stream) {
  const Plan plan = tiling(copy_kernel(), job.k, job.n);
  core::Matrix from = job.strided();
  core::Matrix to = packed_matrix(job.packed().data, from.type, job.k);
  if (!job.packs()) std::swap(from, to);
  for_each_slice(job.batch, plan, driver.device(), [&](const Slice& slice) {
    Arguments args;
    args.grid = make_grid(plan, slice);
    const std::int64_t k = args.m = job.k;
    const std::int64_t n = args.n = job.n;
    args.a = placed(describe_lines(from, k, n), k, n, slice, &Offsets::b);
    args.y = placed(describe_lines(to, k, n), k, n, slice, &Offsets::y);
    driver.launch({plan.kernel, args.grid.work, 1, plan.kernel->shared_bytes, &args, stream});
  });
}

void convert_mxfp4(Driver& driver, const core::Conversion& job, void* stream) {
  ConvertArguments args;
  args.rule = job.rule;
  args.common.m = args.rows = job.n;
  args.common.n = args.blocks = job.k / mx::kBlock;
  const auto* from = std::get_if<formats::QuantizedMatrix>(&job.from);
  const auto* to = std::get_if<formats::QuantizedMatrix>(&job.to);
  if (to != nullptr && mx::has_shuffled_scales(to->layout)) {
    const mx::ScalePadding padding = mx::scale_padding(to->layout);
    args.common.m = to->scale_rows;
    args.common.n = core::round_up(args.blocks, padding.blocks);
    args.filler = padding.filler;
  }
  const Plan plan = tiling(convert_kernel(), args.common.m, args.common.n);
  for_each_slice(job.batch, plan, driver.device(), [&](const Slice& slice) {
    const auto floats = [&](const core::Conversion::Side& side, std::int64_t Offsets::*which) {
      return placed(describe_rows(std::get<core::Matrix>(side)), job.n, job.k, slice, which);
    };
    args.common.grid = make_grid(plan, slice);
    if (from != nullptr) {
      args.from = describe_mx(*from, job.k, slice, &Offsets::b, &Offsets::scales);
    } else {
      args.common.a = floats(job.from, &Offsets::b);
    }
    if (to != nullptr) {
      args.to = describe_mx(*to, job.k, slice, &Offsets::y, &Offsets::bias);
    } else {
      args.common.y = floats(job.to, &Offsets::y);
    }
    driver.launch({plan.kernel, args.common.grid.work, 1, 0, &args, stream});
  });
}

}  // namespace

void convert(Driver& driver, const core::Conversion& job, void* stream) {
  (job.format() == nullptr ? copy_floats : convert_mxfp4)(driver, job, stream);
}

}  // namespace tilemul::gpu
