// The plug-in's environment variables. docs/llama-cpp.md describes them.
#pragma once

#include <tilemul/tilemul.hpp>

namespace tilemul::ggml {

enum class Claim { faster, weights, products };
enum class Packing { if_it_fits, always, never };

// Throws on a value that it does not know.
struct Settings {
  Settings();

  QuantizeA quantize_a;
  Claim claim;
  Packing packing;
};

}  // namespace tilemul::ggml
