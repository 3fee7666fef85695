// Times every kernel of the table alone, on one thread and on operands that are in cache, beside
// its instruction set's register-only ceiling.
#include <benchmark/benchmark.h>

#include <cstring>

#include "core/buffer.hpp"
#include "cpu/instruction_sets.hpp"
#include "cpu/machine.hpp"

namespace tilemul::cpu {
namespace {

void report_flops(benchmark::State& state, double per_iteration) {
  state.counters["FLOP/s"] = {per_iteration, benchmark::Counter::kIsIterationInvariantRate};
}

void time_ceiling(benchmark::State& state, const InstructionSet* isa) {
  double operations = 0;
  while (state.KeepRunning()) operations = isa->spin_multiply_adds(1000);
  report_flops(state, operations);
}

void time_kernel(benchmark::State& state, const Kernel* kernel) {
  constexpr std::int64_t kColumns = 192;
  constexpr std::int64_t kDepth = 264;
  constexpr std::int64_t kSumsStride = kColumns + kPanel;
  const std::int64_t size = formats::size_of(kernel->weights);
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
  strip.b = {b.data(), kPanel * size, kDepth * size * (kernel->family == Family::dot ? 1 : kPanel)};
  strip.rows = kernel->rows;
  strip.depth = kDepth;
  strip.columns = kColumns;
  strip.sums = reinterpret_cast<float*>(sums.data());
  strip.sums_stride = kSumsStride;
  strip.running_sums = reinterpret_cast<float*>(running_sums.data());
  while (state.KeepRunning()) kernel->run(strip);
  report_flops(state, 2.0 * kernel->rows * kColumns * kDepth);
}

void register_benchmarks() {
  for (const InstructionSet* isa : usable_instruction_sets()) {
    benchmark::RegisterBenchmark((std::string(isa->name) + " ceiling").c_str(), time_ceiling, isa);
    for (const Kernel& kernel : isa->kernels) {
      benchmark::RegisterBenchmark(name_of(*isa, kernel).c_str(), time_kernel, &kernel);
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
