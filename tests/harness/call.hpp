// Runs a Product on a Target, and judges the result.
#pragma once

#include "harness/gguf_operand.hpp"
#include "harness/mxfp4_operand.hpp"
#include "harness/operand.hpp"
#include "harness/reference.hpp"
#include "harness/scaled_operand.hpp"

#include <gtest/gtest.h>

#include <functional>
#include <initializer_list>
#include <string_view>

namespace tilemul::test {

// A product whose operands are in place, ready to run any number of times.
class Call {
 public:
  Call(const Target& target, const Product& product);

  void run() const { run_into(y().view()); }
  void run_into(const View& result) const;
  Array result() const {
    run();
    return y().fetch();
  }
  std::string explain() const { return tilemul::explain(context, a(), b(), y().view(), options); }
  std::size_t workspace_size() const;

  const View& a() const { return a_.view(); }
  View b() const;
  const Operand& y() const { return y_; }
  const Packed& packed() const { return packed_.value(); }

  Context context;
  MatmulOptions options;

 private:
  View stored_b() const;

  Operand a_;
  Operand y_;
  std::optional<Operand> b_;
  std::optional<Mxfp4Operand> weights_;
  std::optional<GgufOperand> blocks_;
  std::optional<ScaledOperand> scaled_;
  std::optional<IndexOperand> index_;
  std::optional<IndexOperand> a_rows_;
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
