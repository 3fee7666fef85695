// All that the planner knows of a machine. Tests describe machines that are absent.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "cpu/caches.hpp"
#include "cpu/kernel.hpp"
#include "cpu/mx/kernel.hpp"
#include "cpu/tuning.hpp"

namespace tilemul::cpu {

// Tests give a `root` under which /proc is mocked.
std::string detect_model_name(const std::string& root = "");

class Machine {
 public:
  Machine(const InstructionSet& instruction_set, Caches cache_sizes);

  // The kernels of a family for one kind of operands.
  std::span<const Kernel> kernels(Family family, Operands operands) const {
    return tiles_[static_cast<int>(family)][static_cast<int>(operands)];
  }

  std::span<const mx::Kernel> mx_kernels(mx::Family family) const {
    return mx_tiles_[static_cast<int>(family)];
  }

  const Tuning& tuning() const { return *isa->tuning; }
  bool has_tiles() const { return isa->pairs != nullptr && isa->pairs->return_tiles != nullptr; }

  const InstructionSet* isa;
  Caches caches;
  // Of A, prepared for MXFP4 weights. It leaves room for the rest of a thread's scratch memory.
  std::int64_t band_bytes_per_thread = 4 << 20;
  // For tests: the kernel to use wherever the weights suit it, whatever the sizes.
  const Kernel* forced = nullptr;
  const mx::Kernel* forced_mx = nullptr;

 private:
  std::array<std::array<std::span<const Kernel>, kOperandsCount>, kFamilyCount> tiles_;
  std::array<std::span<const mx::Kernel>, mx::kFamilyCount> mx_tiles_;
};

// At the peak, where a core starts two vectors of multiply-adds in a cycle.
inline double cycles_per_multiply(const InstructionSet& isa, bool in_pairs) {
  return 0.5 / isa.lanes / (in_pairs ? isa.pairs->speedup : 1);
}

// All but those for MXFP4.
std::vector<const Kernel*> kernels_of(const InstructionSet& isa);
std::vector<const mx::Kernel*> mx_kernels_of(const InstructionSet& isa);

// "avx2 outer f16 6x16"
std::string name_of(const InstructionSet& isa, const Kernel& kernel);
// "avx2 integer mxfp4 1x32"
std::string name_of(const InstructionSet& isa, const mx::Kernel& kernel);

}  // namespace tilemul::cpu
