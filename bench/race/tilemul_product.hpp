// One case, ready to be called through the public interface.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <tilemul/tilemul.hpp>

#include "bench/race/protocol.hpp"

namespace tilemul::bench {

// `dequantized` rounds quantised weights to bf16 before any call.
enum class Weights { as_given, dequantized };

class TilemulProduct {
 public:
  TilemulProduct(const Context& context, const Task& task, Weights weights);

  // Each call takes the next copy of B.
  void call(std::int64_t times);

  std::string kernel() const;

 private:
  void dequantize_b(const Task& task);
  void pack_b();

  Context context_;
  SharedBuffer a_memory_;
  SharedBuffer b_memory_;
  SharedBuffer y_memory_;
  std::optional<SharedBuffer> bias_memory_;
  std::optional<SharedBuffer> dequantized_;
  std::vector<Packed> packed_;
  View a_;
  std::vector<View> b_copies_;
  View y_;
  MatmulOptions options_;
  std::size_t next_copy_ = 0;
};

}  // namespace tilemul::bench
