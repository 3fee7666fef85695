#include "bench/race/tilemul_product.hpp"

namespace tilemul::bench {
namespace {

mxfp4::Layout public_layout(Layout layout) {
  if (layout == Layout::aiter) return mxfp4::Layout::aiter;
  if (layout == Layout::gguf) return mxfp4::Layout::gguf;
  return layout == Layout::nvidia ? mxfp4::Layout::nvidia : mxfp4::Layout::standard;
}

QuantizeA public_mode(Quantization mode) {
  if (mode == Quantization::none) return QuantizeA::none;
  if (mode == Quantization::automatic) return QuantizeA::automatic;
  return mode == Quantization::int8 ? QuantizeA::int8 : QuantizeA::mxfp4;
}

View view_of(const Tensor& tensor, std::byte* data) {
  if (!tensor.is_quantized()) {
    return {data, static_cast<DType>(tensor.type), tensor.shape, tensor.strides};
  }
  if (!is_mxfp4(tensor.format))
    return {data, static_cast<DType>(tensor.format->dtype), tensor.shape};
  return mxfp4::view(public_layout(tensor.layout), data, data + tensor.storage().scales_offset(),
                     tensor.shape);
}

std::vector<View> views_of(const Tensor& tensor, const SharedBuffer& memory, Copies copies) {
  std::vector<View> views;
  views.reserve(static_cast<std::size_t>(copies.count));
  for (std::int64_t copy = 0; copy < copies.count; ++copy) {
    views.push_back(view_of(tensor, memory.bytes().data() + copy * copies.stride));
  }
  return views;
}

}  // namespace

TilemulProduct::TilemulProduct(const Context& context, const Task& task, Weights weights)
    : context_(context),
      a_memory_(task.a_path, task.problem.a.bytes(), false),
      b_memory_(task.b_path, task.b_copies.bytes(), false),
      y_memory_(task.y_path, task.problem.y.bytes(), true),
      a_(view_of(task.problem.a, a_memory_.bytes().data())),
      b_copies_(views_of(task.problem.b, b_memory_, task.b_copies)),
      y_(view_of(task.problem.y, y_memory_.bytes().data())),
      options_{.alpha = task.problem.alpha,
               .trans_a = task.problem.a.trans,
               .trans_b = task.problem.b.trans,
               .trans_batch_a = task.problem.a.trans_batch,
               .trans_batch_b = task.problem.b.trans_batch,
               .beta = task.problem.beta,
               .activation = static_cast<tilemul::Activation>(task.problem.activation),
               .quantize_a = public_mode(task.problem.quantize_a)} {
  if (const std::optional<Input>& bias = task.problem.bias) {
    options_.bias =
        view_of(*bias, bias_memory_.emplace(task.bias_path, bias->bytes(), false).bytes().data());
  }
  if (weights == Weights::dequantized) dequantize_b(task);
  if (task.packed) pack_b();
}

// The new copies fill as much memory as the old, and memory of the same kind.
void TilemulProduct::dequantize_b(const Task& task) {
  const Tensor wide{Type::bf16, task.problem.b.shape};
  const std::int64_t rotated = task.b_copies.count > 1 ? task.b_copies.bytes() : 0;
  const Copies copies = Copies::to_reach(rotated, wide.bytes());
  const View source = b_copies_.front();
  b_copies_ = views_of(wide, dequantized_.emplace(copies.bytes()), copies);
  for (const View& copy : b_copies_) dequantize(context_, source, copy);
}

void TilemulProduct::pack_b() {
  const PackOptions options{.trans_b = options_.trans_b, .trans_batch_b = options_.trans_batch_b};
  for (View& copy : b_copies_) copy = packed_.emplace_back(pack(context_, copy, options));
  options_.trans_b = options_.trans_batch_b = false;
}

void TilemulProduct::call(std::int64_t times) {
  for (std::int64_t i = 0; i < times; ++i) {
    matmul(context_, a_, b_copies_[next_copy_], y_, options_);
    if (++next_copy_ == b_copies_.size()) next_copy_ = 0;
  }
}

std::string TilemulProduct::kernel() const {
  const std::string text = explain(context_, a_, b_copies_.front(), y_, options_);
  return text.substr(0, text.find('\n'));
}

}  // namespace tilemul::bench
