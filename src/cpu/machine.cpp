#include "cpu/machine.hpp"

#include <fstream>

#ifdef __APPLE__
#include <sys/sysctl.h>
#endif

#include "core/failure.hpp"
#include "formats/list.hpp"

namespace tilemul::cpu {
namespace {

std::array<std::span<const Kernel>, 2> float_tables_of(const InstructionSet& isa) {
  return {isa.kernels, isa.pairs != nullptr ? isa.pairs->kernels : std::span<const Kernel>()};
}

}  // namespace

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

std::vector<KernelRef> kernels_of(const InstructionSet& isa) {
  std::vector<KernelRef> all;
  for (const auto kernels : float_tables_of(isa)) {
    for (const Kernel& kernel : kernels) all.push_back({&kernel});
  }
  for (const formats::Descriptor& format : formats::kFormats) {
    for (const quantized::Route& route : quantized::routes_of(isa, format)) {
      for (const quantized::Kernel& kernel : route.kernels)
        all.push_back({nullptr, &kernel, &format});
    }
  }
  return all;
}

Machine::Machine(const InstructionSet& instruction_set, Caches cache_sizes)
    : isa(&instruction_set), caches(cache_sizes) {
  for (const auto kernels : float_tables_of(*isa)) {
    for (const Kernel& kernel : kernels) {
      auto& tiles = tiles_[static_cast<int>(kernel.family)][static_cast<int>(kernel.operands)];
      tiles = {&kernel - tiles.size(), tiles.size() + 1};
    }
  }
  for (const formats::Descriptor& format : formats::kFormats) {
    routes_.push_back(quantized::routes_of(*isa, format));
  }
}

std::string name_of(const InstructionSet& isa, const KernelRef& kernel) {
  constexpr std::array<const char*, kFamilyCount> kFamilies = {"outer", "dot", "sweep"};
  constexpr std::array<const char*, kOperandsCount> kOperands = {"f32", "f16", "bf16",
                                                                 "packed-bf16", "bf16-pairs"};
  constexpr std::array<const char*, quantized::kFamilyCount> kQuantizedFamilies = {
      "f32-direct", "f32-panel",   "int8-direct", "int8-panel",
      "int8-dot",   "bf16-direct", "bf16-panel"};
  const auto name = [&](const auto& tile, const auto& families, std::string_view weights) {
    return core::concat(isa.name, " ", families[static_cast<std::size_t>(tile.family)], " ",
                        weights, " ", tile.rows, "x", tile.columns);
  };
  if (kernel.floats == nullptr) {
    const formats::Descriptor& format = *kernel.format;
    const char* variant = format.group == quantized::kSlice ? "-zeros" : "-g16";
    return name(*kernel.quantized, kQuantizedFamilies,
                core::concat(format.name, format.is_first_variant() ? "" : variant));
  }
  return name(*kernel.floats, kFamilies,
              kOperands[static_cast<std::size_t>(kernel.floats->operands)]);
}

}  // namespace tilemul::cpu
