// The arithmetic in which operator files state a case's FLOPs or bytes, such as
// "2 * numel(shapes.Y) * args.K".
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <variant>

#include "bench/workloads/case.hpp"

namespace tilemul::bench {

using Value = std::variant<double, std::string, Shape>;

// Values by their full names: "args.K", "shapes.Y".
using Variables = std::map<std::string, Value>;

// Knows numbers, quoted text, variables, + - * /, parentheses, numel(s), rank(s), dim(s, i) and
// dtypeBytes(t). Throws InputError.
double evaluate(std::string_view expression, const Variables& variables);

}  // namespace tilemul::bench
