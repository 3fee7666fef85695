#include "harness/call.hpp"

#include <cctype>
#include <sstream>

namespace tilemul::test {
namespace {

using ::testing::AssertionFailure;
using ::testing::AssertionResult;
using ::testing::AssertionSuccess;

Operand place_y(const Target& target, const Product& product) {
  if (product.in_place) return {target, product.bias.value(), product.y_layout, Access::write};
  return {target, reference_shape(product), product.result_type(), product.y_layout};
}

std::string describe(const Shape& shape, DType type, const Layout& layout) {
  std::string text =
      (format_info(type) != nullptr ? format_info(type)->name : name_of(type)) + to_string(shape);
  if (!layout.strides.empty()) text += " strides " + to_string(layout.strides);
  if (layout.shift != 0) text += " shift " + std::to_string(layout.shift);
  return text;
}

bool has_phrase(std::string_view text, std::string_view phrase) {
  const auto in_word = [&](std::size_t i) {
    return i < text.size() && std::isalnum(static_cast<unsigned char>(text[i])) != 0;
  };
  for (auto at = text.find(phrase); at != std::string_view::npos; at = text.find(phrase, at + 1)) {
    if (!in_word(at - 1) && !in_word(at + phrase.size())) return true;
  }
  return false;
}

}  // namespace

Call::Call(const Target& target, const Product& product)
    : context(target.context),
      options{.alpha = product.alpha,
              .trans_a = product.trans_a,
              .trans_b = product.trans_b && !product.packed,
              .trans_batch_a = product.trans_batch_a,
              .trans_batch_b = product.trans_batch_b && !product.packed,
              .beta = product.beta,
              .activation = product.activation,
              .quantize_a = product.quantize_a},
      a_(target, product.a, product.a_layout),
      y_(place_y(target, product)) {
  if (product.weights) {
    weights_.emplace(target, *product.weights, product.weights_layout);
  } else if (product.blocks) {
    blocks_.emplace(target, *product.blocks, product.b_layout);
  } else if (product.scaled) {
    scaled_.emplace(target, *product.scaled, product.b_layout);
  } else {
    b_.emplace(target, product.b, product.b_layout);
  }
  if (product.index) index_.emplace(target, *product.index);
  if (product.a_rows) options.a_rows = a_rows_.emplace(target, *product.a_rows).view();
  if (product.in_place) {
    options.bias = y_.view();
  } else if (product.bias) {
    options.bias = bias_.emplace(target, *product.bias, product.bias_layout).view();
  }
  if (product.packed) {
    packed_ = pack(context, stored_b(),
                   {.trans_b = product.trans_b, .trans_batch_b = product.trans_batch_b});
  }
}

View Call::b() const {
  return packed_ ? View(*packed_) : stored_b();
}

View Call::stored_b() const {
  if (blocks_) return blocks_->view();
  if (scaled_) return scaled_->view();
  return weights_ ? weights_->view() : b_.value().view();
}

void Call::run_into(const View& result) const {
  if (index_) {
    gather_matmul(context, a(), b(), index_->view(), result, options);
  } else {
    matmul(context, a(), b(), result, options);
  }
}

std::size_t Call::workspace_size() const {
  return index_ ? gather_workspace_size(context, a(), b(), index_->view(), y().view(), options)
                : tilemul::workspace_size(context, a(), b(), y().view(), options);
}

std::string describe(const Product& product) {
  DType b_type = product.blocks ? product.blocks->type : product.b.type;
  if (product.scaled) b_type = product.scaled->type;
  std::ostringstream text;
  text << "a " << describe(product.a.shape, product.a.type, product.a_layout) << ", b "
       << (product.weights ? describe(product.weights->shape, product.weights_layout)
                           : describe(product.b_shape(), b_type, product.b_layout))
       << ", y " << describe(reference_shape(product), product.result_type(), product.y_layout);
  if (product.scaled) text << ", " << describe(*product.scaled);
  if (product.bias) {
    text << ", bias " << describe(product.bias->shape, product.bias->type, product.bias_layout)
         << ", beta " << product.beta;
  }
  text << ", alpha " << product.alpha << ", activation " << static_cast<int>(product.activation);
  if (product.quantize_a != QuantizeA::none) text << ", quantize_a " << name_of(product.quantize_a);
  if (product.index) {
    text << ", index " << (product.index->type == DType::i32 ? "i32" : "i64") << " stride "
         << product.index->stride;
  }
  if (product.a_rows) text << ", a_rows";
  if (product.trans_a) text << ", trans_a";
  if (product.trans_b) text << ", trans_b";
  if (product.trans_batch_a) text << ", trans_batch_a";
  if (product.trans_batch_b) text << ", trans_batch_b";
  if (product.packed) text << ", packed";
  if (product.in_place) text << ", in place";
  return text.str();
}

AssertionResult is_correct(const Target& target, const Product& product) {
  return is_correct(target, product, reference(product));
}

AssertionResult is_correct(const Target& target, const Product& product,
                           const Reference& expected) {
  std::string fault;
  std::string plan;
  try {
    const Call call(target, product);
    // explain() and result_shape() describe matmul alone.
    if (!product.index) plan = call.explain();
    const Dims shape =
        product.index ? call.y().view().shape() : result_shape(call.a(), call.b(), call.options);
    fault = shape == Dims(expected.shape)
                ? mismatches(call.result(), expected, target.flushed_below)
                : "result_shape() gives " + to_string(Shape(shape.begin(), shape.end()));
  } catch (const std::exception& error) {
    fault = error.what();
  }
  if (fault.empty()) return AssertionSuccess();
  return AssertionFailure() << fault << "\n" << describe(product) << "\n" << plan;
}

AssertionResult gives(const Target& target, const Product& product, const Array& expected) {
  return is_correct(target, product,
                    {expected.shape, expected.values, std::vector(expected.values.size(), 0.0)});
}

AssertionResult gives_all(const Target& target, const Product& product, double expected) {
  const Shape shape = reference_shape(product);
  return gives(target, product, {shape, std::vector(element_count(shape), expected)});
}

AssertionResult same_bits(const Array& actual, const Array& expected) {
  const std::string fault = bit_mismatches(actual, expected);
  return fault.empty() ? AssertionSuccess() : AssertionFailure() << fault;
}

AssertionResult is_refused(const std::function<void()>& action,
                           std::initializer_list<std::string_view> phrases, tilemul_status status) {
  try {
    action();
  } catch (const Error& error) {
    if (error.status() != status) {
      return AssertionFailure() << "the status is " << error.status() << " and not " << status
                                << ": " << error.what();
    }
    for (const std::string_view phrase : phrases) {
      if (!has_phrase(error.what(), phrase)) {
        return AssertionFailure() << "the message lacks '" << phrase << "': " << error.what();
      }
    }
    return AssertionSuccess();
  }
  return AssertionFailure() << "the call was accepted";
}

}  // namespace tilemul::test
