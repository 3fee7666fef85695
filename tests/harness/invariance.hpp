// The circumstances of a call that may not change the bits of its result.
#pragma once

#include "harness/product.hpp"

namespace tilemul::test {

// With the caller's workspace, misaligned and dirty, in place of the library's.
void expect_stated_workspace_is_enough(const Target& target, const Product& product);

void expect_same_bits_on_any_threads(Target& target, const Product& product);

// The mode is also left as it was found.
void expect_same_bits_in_any_float_mode(const Target& target, const Product& product);

}  // namespace tilemul::test
