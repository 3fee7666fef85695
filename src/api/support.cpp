#include "api/support.hpp"

#include <algorithm>
#include <set>
#include <tuple>

#include "api/boundary.hpp"
#include "cpu/backend.hpp"
#include "cpu/ceilings.hpp"
#include "cpu/instruction_sets.hpp"

namespace tilemul::support {
namespace {

cpu::Backend& cpu_backend(const Context& context) {
  auto* backend = dynamic_cast<cpu::Backend*>(context.handle()->backend.get());
  if (backend == nullptr) throw Error(TILEMUL_INVALID_ARGUMENT, "the context is not on the CPU");
  return *backend;
}

const cpu::InstructionSet& instruction_set(const std::string& name) {
  const cpu::InstructionSet* found = nullptr;
  detail::check(api::guarded("support", [&] { found = &cpu::instruction_set_named(name, "isa"); }));
  return *found;
}

Context cpu_context(const cpu::InstructionSet& isa, const cpu::KernelRef& forced = {}) {
  cpu::Machine machine(isa, cpu::cache_tiers()[0].caches);
  machine.forced = forced;
  tilemul_context* context = nullptr;
  detail::check(api::guarded(
      "support", [&] { context = new tilemul_context(std::make_unique<cpu::Backend>(machine)); }));
  return Context(context);
}

// A kernel that several instruction sets share is listed under the plainest.
std::vector<const cpu::InstructionSet*> plainest_first() {
  std::vector<const cpu::InstructionSet*> usable = cpu::usable_instruction_sets();
  std::reverse(usable.begin(), usable.end());
  return usable;
}

KernelInfo info_of(const cpu::Kernel& kernel) {
  return {.weights = static_cast<DType>(weight_type(kernel.operands)),
          .trans_b = kernel.family == cpu::Family::dot,
          .rows = kernel.rows,
          .columns = kernel.columns,
          .a = static_cast<DType>(a_type(kernel.operands)),
          .packed_only = kernel.operands == cpu::Operands::packed_bf16};
}

KernelInfo info_of(const cpu::quantized::Kernel& kernel, const formats::Descriptor& format) {
  QuantizeA mode = takes_int8(kernel.family) ? QuantizeA::int8 : QuantizeA::none;
  if (takes_bf16(kernel.family) && !format.is_exact_in_bf16) mode = QuantizeA::automatic;
  return {.weights = static_cast<DType>(format.dtype),
          .trans_b = true,
          .rows = kernel.rows,
          .columns = kernel.columns,
          .quantize_a = mode,
          .in_place_only = kernel.family == cpu::quantized::Family::int8_dot,
          .a = takes_bf16(kernel.family) ? DType::bf16 : DType::f32,
          .format_index = format.index,
          .group = format.group,
          .has_zeros = format.has_side_arrays() && format.has_offsets};
}

}  // namespace

CpuInfo cpu_info() {
  const cpu::Caches caches = cpu::cache_tiers()[0].caches;
  CpuInfo info{cpu::detect_model_name(), {}, caches.l1, caches.l2, caches.l3};
  for (const auto* usable : cpu::usable_instruction_sets()) info.isas.emplace_back(usable->name);
  return info;
}

std::string isa(const Context& context) {
  return cpu_backend(context).machine().isa->name;
}

Context context_with_isa(const std::string& isa) {
  return cpu_context(instruction_set(isa));
}

std::vector<KernelInfo> kernels() {
  std::vector<KernelInfo> list;
  std::set<std::tuple<const void*, const void*, const void*>> seen;
  for (const auto* usable : plainest_first()) {
    for (const cpu::KernelRef& kernel : cpu::kernels_of(*usable)) {
      if (!seen.emplace(kernel.floats, kernel.quantized, kernel.format).second) continue;
      list.push_back(kernel.floats != nullptr ? info_of(*kernel.floats)
                                              : info_of(*kernel.quantized, *kernel.format));
      list.back().name = cpu::name_of(*usable, kernel);
      list.back().isa = usable->name;
    }
  }
  return list;
}

Context context_with_kernel(const KernelInfo& kernel) {
  const cpu::InstructionSet& isa = instruction_set(kernel.isa);
  for (const cpu::KernelRef& candidate : cpu::kernels_of(isa)) {
    if (cpu::name_of(isa, candidate) == kernel.name) return cpu_context(isa, candidate);
  }
  throw Error(TILEMUL_INVALID_ARGUMENT, "there is no kernel \"" + kernel.name + "\"");
}

double measure_flops(const Context& context, double seconds) {
  cpu::Backend& backend = cpu_backend(context);
  return cpu::measure_operations(backend.machine().isa->spin_multiply_adds,
                                 cpu::Team(backend.pool(), nullptr), context.num_threads(),
                                 seconds);
}

double measure_bf16_flops(const Context& context, double seconds) {
  cpu::Backend& backend = cpu_backend(context);
  const cpu::PairRoutines* pairs = backend.machine().isa->pairs;
  if (pairs == nullptr) return measure_flops(context, seconds);
  return cpu::measure_operations(pairs->spin_multiply_adds, cpu::Team(backend.pool(), nullptr),
                                 context.num_threads(), seconds);
}

double measure_integer_ops(const Context& context, double seconds) {
  cpu::Backend& backend = cpu_backend(context);
  return cpu::measure_operations(backend.machine().isa->quantized->int8->spin_multiply_adds,
                                 cpu::Team(backend.pool(), nullptr), context.num_threads(),
                                 seconds);
}

double measure_read_bandwidth(const Context& context,
                              std::span<const std::span<const std::byte>> buffers, double seconds) {
  cpu::Backend& backend = cpu_backend(context);
  return cpu::measure_read_bandwidth(*backend.machine().isa, cpu::Team(backend.pool(), nullptr),
                                     context.num_threads(), buffers, seconds);
}

}  // namespace tilemul::support
