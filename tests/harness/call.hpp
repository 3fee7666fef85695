// Runs a Product on a Target, and judges the result.
#pragma once

#include "harness/operand.hpp"
#include "harness/reference.hpp"

#include <gtest/gtest.h>

#include <functional>
#include <initializer_list>
#include <string_view>

namespace tilemul::test {

// A product whose operands are in place, ready to run any number of times.
class Call {
 public:
  Call(const Target& target, const Product& product);

  void run() const { matmul(context, a(), b(), y().view(), options); }
  Array result() const {
    run();
    return y().fetch();
  }
  std::string explain() const { return tilemul::explain(context, a(), b(), y().view(), options); }
  std::size_t workspace_size() const {
    return tilemul::workspace_size(context, a(), b(), y().view(), options);
  }

  const View& a() const { return a_.view(); }
  View b() const { return packed_ ? *packed_ : b_.view(); }
  const Operand& y() const { return y_; }

  Context context;
  MatmulOptions options;

 private:
  Operand a_;
  Operand b_;
  Operand y_;
  std::optional<Operand> bias_;
  std::optional<Packed> packed_;
};

std::string describe(const Product& product);

inline Array run(const Target& target, const Product& product) {
  return Call(target, product).result();
}

// The result agrees with the f64 reference, and nothing else is written.
::testing::AssertionResult is_correct(const Target& target, const Product& product);
::testing::AssertionResult is_correct(const Target& target, const Product& product,
                                      const Reference& expected);

// The result is exactly `expected`, rounded to Y's type. The sign of a zero is free.
::testing::AssertionResult gives(const Target& target, const Product& product,
                                 const Array& expected);
::testing::AssertionResult gives_all(const Target& target, const Product& product, double expected);

::testing::AssertionResult same_bits(const Array& actual, const Array& expected);

// `action` throws an Error with this status, whose message has each phrase as whole words.
::testing::AssertionResult is_refused(const std::function<void()>& action,
                                      std::initializer_list<std::string_view> phrases,
                                      tilemul_status status = TILEMUL_INVALID_ARGUMENT);

}  // namespace tilemul::test
