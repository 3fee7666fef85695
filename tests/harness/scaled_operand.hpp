#pragma once

#include "harness/byte_operand.hpp"
#include "harness/scaled.hpp"

#include <deque>

namespace tilemul::test {

// Codes and side arrays in a target's memory, each between guard pages.
class ScaledOperand {
 public:
  // The layout is that of the codes, in bytes. An output awaits `weights`.
  ScaledOperand(const Target& target, const ScaledArray& weights, const Layout& layout = {},
                Access access = Access::read);

  const View& view() const { return view_; }

  // How an output differs from what it awaits, or "" if it does not.
  std::string mismatches() const;

 private:
  View place(const Target& target, const ScaledArray& weights, const Layout& layout, Access access);

  std::deque<ByteOperand> arrays_;
  View view_;
};

}  // namespace tilemul::test
