// Times every kernel of the table alone, on one thread and on operands that are in cache, beside
// its instruction set's register-only ceiling.
#include <benchmark/benchmark.h>

#include <cstring>

#include "core/buffer.hpp"
#include "core/integers.hpp"
#include "cpu/instruction_sets.hpp"
#include "cpu/machine.hpp"

namespace tilemul::cpu {
namespace {

void report_flops(benchmark::State& state, double per_iteration) {
  state.counters["FLOP/s"] = {per_iteration, benchmark::Counter::kIsIterationInvariantRate};
}

void time_ceiling(benchmark::State& state, double (*spin)(std::int64_t rounds)) {
  double operations = 0;
  while (state.KeepRunning()) operations = spin(1000);
  report_flops(state, operations);
}

void time_kernel(benchmark::State& state, const InstructionSet* isa, const Kernel* kernel) {
  constexpr std::int64_t kColumns = 192;
  constexpr std::int64_t kDepth = 264;
  constexpr std::int64_t kSumsStride = kColumns + kPanel;
  const std::int64_t size = formats::size_of(weight_type(kernel->operands));
  const core::Buffer a(kernel->rows * kDepth * 4);
  const core::Buffer b(kColumns * kDepth * size);
  const core::Buffer sums(kernel->rows * kSumsStride * 4);
  const core::Buffer running_sums(sums.size());
  // These bytes are a small normal number in every type.
  std::memset(a.data(), 0x3C, a.size());
  std::memset(b.data(), 0x3C, b.size());

  Strip strip{};
  strip.a = a.data();
  strip.a_stride = kDepth * 4;
  const bool paired = kernel->family == Family::outer && has_panels_of_pairs(kernel->operands);
  strip.b = {b.data(), kPanel * size * (paired ? 2 : 1),
             kDepth * size * (kernel->family == Family::dot ? 1 : kPanel)};
  if (kernel->family == Family::sweep) strip.b = {b.data(), kColumns * size, kPanel * size};
  strip.rows = kernel->rows;
  strip.depth = kDepth;
  strip.columns = kColumns;
  strip.sums = reinterpret_cast<float*>(sums.data());
  strip.sums_stride = kSumsStride;
  strip.running_sums = reinterpret_cast<float*>(running_sums.data());
  while (state.KeepRunning()) kernel->run(strip);
  if (strip.tiles.rows != 0) isa->pairs->return_tiles(strip.tiles);
  report_flops(state, 2.0 * kernel->rows * kColumns * kDepth);
}

// One chunk of one tile.
void time_quantized_kernel(benchmark::State& state, const quantized::Kernel* kernel,
                           const formats::Descriptor* format) {
  using quantized::kChunk, quantized::kChunkSlices, quantized::kLine,
      quantized::kScaledF32SliceLines, quantized::Source;
  const std::int64_t rows = kernel->family == quantized::Family::int8_panel ? 24 : kernel->rows;
  const std::int64_t panels = core::ceil_div(kernel->columns, kPanel);
  const auto source =
      kernel->family == quantized::Family::int8_dot ? Source::blocks : Source::packed;
  const core::Buffer a(rows * kChunk * 4);
  const core::Buffer b(panels * kChunkSlices * kScaledF32SliceLines * kLine);
  const core::Buffer sums(rows * kernel->columns * 4);
  for (const core::Buffer* buffer : {&a, &b, &sums})
    std::memset(buffer->data(), 0x3C, buffer->size());

  quantized::Strip strip{};
  strip.a = a.data();
  strip.a_row_stride = kChunk * 4;
  strip.b = {b.data() + kLine, kPanel * format->bytes_of(kChunk), format->bytes_of(kChunk)};
  if (source == Source::packed) strip.b.data = b.data();
  strip.rows = rows;
  strip.columns = kernel->columns;
  strip.panels = panels;
  strip.slices = kChunkSlices;
  strip.sums = reinterpret_cast<float*>(sums.data());
  strip.sums_stride = kernel->columns;
  strip.ahead.address = reinterpret_cast<std::uintptr_t>(b.data());
  while (state.KeepRunning()) kernel->run[static_cast<int>(source)](strip);
  report_flops(state, 2.0 * rows * kernel->columns * kChunk);
}

void register_benchmarks() {
  for (const InstructionSet* isa : usable_instruction_sets()) {
    const std::string ceiling = std::string(isa->name) + " ceiling";
    benchmark::RegisterBenchmark(ceiling.c_str(), time_ceiling, isa->spin_multiply_adds);
    benchmark::RegisterBenchmark((ceiling + " of bytes").c_str(), time_ceiling,
                                 isa->quantized->int8->spin_multiply_adds);
    if (isa->pairs != nullptr) {
      benchmark::RegisterBenchmark((ceiling + " of pairs").c_str(), time_ceiling,
                                   isa->pairs->spin_multiply_adds);
    }
    for (const KernelRef& kernel : kernels_of(*isa)) {
      const std::string name = name_of(*isa, kernel);
      if (kernel.floats != nullptr) {
        benchmark::RegisterBenchmark(name.c_str(), time_kernel, isa, kernel.floats);
      } else if (kernel.quantized->run[1] != nullptr) {  // or it stands for the outer kernels
        benchmark::RegisterBenchmark(name.c_str(), time_quantized_kernel, kernel.quantized,
                                     kernel.format);
      }
    }
  }
}

}  // namespace
}  // namespace tilemul::cpu

int main(int argc, char** argv) {
  tilemul::cpu::register_benchmarks();
  benchmark::Initialize(&argc, argv);
  benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
}
