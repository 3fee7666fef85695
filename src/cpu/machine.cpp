#include "cpu/machine.hpp"

#include <fstream>

#ifdef __APPLE__
#include <sys/sysctl.h>
#endif

#include "core/failure.hpp"
#include "cpu/mx/pairs.hpp"

namespace tilemul::cpu {

std::string detect_model_name(const std::string& root) {
#ifdef __APPLE__
  std::array<char, 256> brand{};
  std::size_t size = brand.size() - 1;
  if (sysctlbyname("machdep.cpu.brand_string", brand.data(), &size, nullptr, 0) == 0) {
    return brand.data();
  }
#endif
  std::ifstream info(root + "/proc/cpuinfo");
  std::string family;
  std::string model;
  std::string implementer;
  // Virtual machines often hide the product's number, so the family and model are added. On Arm,
  // Linux gives only numbers.
  for (std::string line; std::getline(info, line);) {
    const std::size_t colon = line.find(": ");
    if (colon == std::string::npos) continue;
    const std::string value = line.substr(colon + 2);
    if (line.starts_with("cpu family")) family = value;
    if (line.starts_with("model\t")) model = value;
    if (line.starts_with("CPU implementer")) implementer = value;
    if (line.starts_with("CPU part")) {
      return core::concat("Arm CPU (implementer ", implementer, ", part ", value, ")");
    }
    if (line.starts_with("model name")) {
      return family.empty() ? value
                            : core::concat(value, " (family ", family, ", model ", model, ")");
    }
  }
  return "unknown CPU";
}

std::vector<const Kernel*> kernels_of(const InstructionSet& isa) {
  std::vector<const Kernel*> all;
  for (const Kernel& kernel : isa.kernels) all.push_back(&kernel);
  if (isa.pairs == nullptr) return all;
  for (const Kernel& kernel : isa.pairs->kernels) all.push_back(&kernel);
  return all;
}

Machine::Machine(const InstructionSet& instruction_set, Caches cache_sizes)
    : isa(&instruction_set), caches(cache_sizes) {
  for (const Kernel* kernel : kernels_of(*isa)) {
    auto& tiles = tiles_[static_cast<int>(kernel->family)][static_cast<int>(kernel->operands)];
    tiles = {kernel - tiles.size(), tiles.size() + 1};
  }
  for (const mx::Kernel* kernel : mx_kernels_of(*isa)) {
    auto& tiles = mx_tiles_[static_cast<int>(kernel->family)];
    tiles = {kernel - tiles.size(), tiles.size() + 1};
  }
}

std::vector<const mx::Kernel*> mx_kernels_of(const InstructionSet& isa) {
  std::vector<const mx::Kernel*> all;
  for (const mx::Kernel& kernel : isa.mx->kernels) all.push_back(&kernel);
  if (isa.mx_pairs == nullptr) return all;
  for (const mx::Kernel& kernel : isa.mx_pairs->kernels) all.push_back(&kernel);
  return all;
}

std::string name_of(const InstructionSet& isa, const Kernel& kernel) {
  constexpr std::array<const char*, kFamilyCount> kFamilies = {"outer", "dot", "sweep"};
  constexpr std::array<const char*, kOperandsCount> kOperands = {"f32", "f16", "bf16",
                                                                 "packed-bf16", "bf16-pairs"};
  return core::concat(isa.name, " ", kFamilies[static_cast<std::size_t>(kernel.family)], " ",
                      kOperands[static_cast<std::size_t>(kernel.operands)], " ", kernel.rows, "x",
                      kernel.columns);
}

std::string name_of(const InstructionSet& isa, const mx::Kernel& kernel) {
  constexpr std::array<const char*, mx::kFamilyCount> kFamilies = {
      "floats", "integer", "widened", "decoded", "dot", "pairs", "paired"};
  return core::concat(isa.name, " ", kFamilies[static_cast<std::size_t>(kernel.family)], " mxfp4 ",
                      kernel.rows, "x", kernel.columns);
}

}  // namespace tilemul::cpu
