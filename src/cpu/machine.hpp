// All that the planner knows of a machine. Tests describe machines that are absent.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "cpu/caches.hpp"
#include "cpu/kernel.hpp"
#include "cpu/quantized/route.hpp"
#include "cpu/tuning.hpp"

namespace tilemul::cpu {

// Tests give a `root` under which /proc is mocked.
std::string detect_model_name(const std::string& root = "");

// A kernel of either engine, or none.
struct KernelRef {
  const Kernel* floats = nullptr;
  const quantized::Kernel* quantized = nullptr;
  const formats::Descriptor* format = nullptr;  // that the second is for
};

class Machine {
 public:
  Machine(const InstructionSet& instruction_set, Caches cache_sizes);

  // The kernels of a family for one kind of operands.
  std::span<const Kernel> kernels(Family family, Operands operands) const {
    return tiles_[static_cast<int>(family)][static_cast<int>(operands)];
  }

  const quantized::Route& route(const formats::Descriptor& format, quantized::Family family) const {
    return routes_[format.index][static_cast<int>(family)];
  }

  const Tuning& tuning() const { return *isa->tuning; }
  bool has_tiles() const { return isa->pairs != nullptr && isa->pairs->return_tiles != nullptr; }

  const InstructionSet* isa;
  Caches caches;
  // Of A, prepared for quantised weights. It leaves room for the rest of a thread's scratch memory.
  std::int64_t band_bytes_per_thread = 4 << 20;
  // For tests: the kernel to use wherever the weights suit it, whatever the sizes.
  KernelRef forced;

 private:
  std::array<std::array<std::span<const Kernel>, kOperandsCount>, kFamilyCount> tiles_;
  std::vector<quantized::Routes> routes_;  // by format
};

// At the peak, where a core starts two vectors of multiply-adds in a cycle.
inline double cycles_per_multiply(const InstructionSet& isa, bool in_pairs) {
  return 0.5 / isa.lanes / (in_pairs ? isa.pairs->speedup : 1);
}

// The one list that names kernels, and that tests and benchmarks walk. A kernel that several
// formats share is there once for each.
std::vector<KernelRef> kernels_of(const InstructionSet& isa);

// "avx2 outer f16 6x16", "avx2 int8-direct q4_k 1x64"
std::string name_of(const InstructionSet& isa, const KernelRef& kernel);

}  // namespace tilemul::cpu
