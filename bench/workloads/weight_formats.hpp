// The library's formats of quantised weights, as the command finds them.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "formats/format.hpp"

namespace tilemul::bench {

using WeightFormat = formats::Descriptor;

std::span<const WeightFormat> weight_formats();

// Null if there is none. Letter case, hyphens and underscores make no difference.
const WeightFormat* find_format(std::string_view name);

// MXFP4 alone has layouts other than GGUF's, and a mode of its own for A.
bool is_mxfp4(const WeightFormat* format);

std::string title_of(const WeightFormat& format);  // "Q4_K"

// Those of the floats, and then of the formats.
std::vector<std::string> type_names();

}  // namespace tilemul::bench
