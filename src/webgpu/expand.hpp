// Expands the lines and names that shader.hpp describes.
#pragma once

#include <map>
#include <string>
#include <string_view>

namespace tilemul::webgpu {

using Constants = std::map<std::string, int>;
using Names = std::map<std::string, std::string>;

std::string expand(std::string_view text, const Constants& constants, const Names& names = {});

}  // namespace tilemul::webgpu
