#include "settings.hpp"

#include <cstdlib>
#include <string_view>
#include <utility>

namespace tilemul::ggml {
namespace {

// The first choice is the default.
template <class Value>
Value chosen(const char* variable,
             std::initializer_list<std::pair<std::string_view, Value>> choices) {
  const char* text = std::getenv(variable);
  if (text == nullptr || *text == '\0') return choices.begin()->second;
  std::string names;
  for (const auto& [name, value] : choices) {
    if (name == text) return value;
    names.append(names.empty() ? "" : ", ").append(name);
  }
  throw std::runtime_error(std::string(variable) + " is '" + text + "', which is none of " + names);
}

}  // namespace

Settings::Settings()
    : quantize_a(chosen<QuantizeA>(
          "TILEMUL_GGML_QUANTIZE_A",
          {{"auto", QuantizeA::automatic}, {"int8", QuantizeA::int8}, {"none", QuantizeA::none}})),
      claim(chosen<Claim>(
          "TILEMUL_GGML_CLAIM",
          {{"faster", Claim::faster}, {"weights", Claim::weights}, {"products", Claim::products}})),
      packing(chosen<Packing>("TILEMUL_GGML_PACK", {{"auto", Packing::if_it_fits},
                                                    {"always", Packing::always},
                                                    {"never", Packing::never}})) {}

}  // namespace tilemul::ggml
