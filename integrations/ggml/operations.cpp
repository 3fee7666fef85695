#include "operations.hpp"

#include <cstring>
#include <numeric>
#include <vector>

#include "runtime.hpp"
#include "team.hpp"
#include "views.hpp"

namespace tilemul::ggml {
namespace {

// Places in a product's op_params, which are 0 in releases that lack them.
constexpr int kHint = 1;
constexpr int kLeastPrecisionOfA = 3;
constexpr int kPrecisionQ8 = 30;  // the finer ones have lower numbers

std::array<std::int64_t, 4> strides_of(const Tensor& tensor) {
  std::array<std::int64_t, 4> strides{};
  std::ranges::copy(tensor.nb, strides.begin());
  return strides;
}

std::int32_t entry_of(const Tensor& index, std::int64_t i, std::int64_t j) {
  std::int32_t entry = 0;
  std::memcpy(&entry, index.data + i * index.nb[0] + j * index.nb[1], sizeof entry);
  return entry;
}

MatmulOptions options_for(const Tensor& node, const Packed* packed, const Leader& leader) {
  QuantizeA mode = runtime().settings.quantize_a;
  const int precision = node.op_params[kLeastPrecisionOfA];
  const bool forbids_rounding = precision != 0 && precision < kPrecisionQ8;
  if (forbids_rounding || (mode == QuantizeA::int8 && is_float(*node.src[0])))
    mode = QuantizeA::none;
  return {.trans_b = packed == nullptr, .quantize_a = mode, .executor = leader.executor()};
}

// Along each batch axis, a matrix of weights serves a run of A's. Cutting that axis in two, and
// putting the place within the run first, turns this into NumPy's broadcasting.
View in_runs(const Tensor& tensor, const Tensor& weights) {
  const auto& ne = tensor.ne;
  const auto nb = strides_of(tensor);
  const std::int64_t outer_run = ne[3] / weights.ne[3];
  const std::int64_t inner_run = ne[2] / weights.ne[2];
  return view_like(tensor, tensor.data,
                   {outer_run, inner_run, weights.ne[3], weights.ne[2], ne[1], ne[0]},
                   {nb[3], nb[2], outer_run * nb[3], inner_run * nb[2], nb[1], nb[0]});
}

void multiply(const Tensor& node, const Packed* packed, const Leader& leader) {
  const Tensor& b = *node.src[0];
  const auto nb = strides_of(b);
  matmul(runtime().context, in_runs(*node.src[1], b),
         packed != nullptr ? View(*packed)
                           : view_like(b, b.data, {b.ne[3], b.ne[2], b.ne[1], b.ne[0]},
                                       {nb[3], nb[2], nb[1], nb[0]}),
         in_runs(node, b), options_for(node, packed, leader));
}

// The result has a row for each slot of each token. A has one too, or one that the slots share.
void multiply_by_experts(const Tensor& node, const Packed* packed, const Leader& leader) {
  const Tensor& b = *node.src[0];
  const Tensor& a = *node.src[1];
  const Tensor& choices = *node.src[2];
  const std::int64_t slots = choices.ne[0];
  const std::int64_t rows = slots * choices.ne[1];
  const auto a_strides = strides_of(a);
  const auto b_strides = strides_of(b);
  // A has two strides, and a view has one. Their common divisor reaches every row.
  const std::int64_t step = std::max<std::int64_t>(std::gcd(a_strides[1], a_strides[2]), 1);
  const auto row_of_a = [&](std::int64_t slot, std::int64_t token) {
    return (slot % a.ne[1] * a_strides[1] + token * a_strides[2]) / step;
  };

  // An expert of -1 asks for zeros. The other rows are computed side by side, and then moved apart.
  constexpr std::int32_t kNoExpert = -1;
  const auto expert_of = [&](std::int64_t row) {
    return entry_of(choices, row % slots, row / slots);
  };
  std::vector<std::array<std::int64_t, 2>> routes;  // the expert, and the row of A
  routes.reserve(rows);
  for (std::int64_t row = 0; row < rows; ++row) {
    if (expert_of(row) != kNoExpert)
      routes.push_back({expert_of(row), row_of_a(row % slots, row / slots)});
  }
  std::int64_t computed = std::ssize(routes);
  if (computed > 0) {
    MatmulOptions options = options_for(node, packed, leader);
    options.a_rows = View(&routes[0][1], DType::i64, {computed}, {2});
    gather_matmul(runtime().context,
                  view_like(a, a.data, {row_of_a(a.ne[1] - 1, a.ne[2] - 1) + 1, a.ne[0]},
                            {step, a_strides[0]}),
                  packed != nullptr ? View(*packed)
                                    : view_like(b, b.data, {b.ne[2], b.ne[1], b.ne[0]},
                                                {b_strides[2], b_strides[1], b_strides[0]}),
                  {routes[0].data(), DType::i64, {computed}, {2}},
                  view_like(node, node.data, {computed, node.ne[0]}), options);
  }
  for (std::int64_t row = rows - 1; row >= computed; --row) {
    std::byte* to = node.data + row * node.nb[1];
    if (expert_of(row) == kNoExpert) {
      std::memset(to, 0, node.nb[1]);
    } else {
      std::memcpy(to, node.data + --computed * node.nb[1], node.nb[1]);
    }
  }
}

// Each thread takes its own rows.
void look_up_rows(const ComputeParams& params, const Tensor& node, const Weight& weight) {
  const Runtime& shared = runtime();
  const Tensor& table = *node.src[0];
  const std::int64_t k = table.ne[0];
  std::vector<std::byte> bytes(table.nb[1]);
  for (std::int64_t i = params.ith; i < node.ne[1]; i += params.nth) {
    const std::int64_t row = entry_of(*node.src[1], i, 0);
    if (row < 0 || row >= table.ne[1]) {
      throw std::out_of_range("GET_ROWS asks for row " + std::to_string(row) + " of " +
                              std::to_string(table.ne[1]));
    }
    weight.read(table.view_offs + row * table.nb[1], bytes);
    auto* to = reinterpret_cast<float*>(node.data + i * node.nb[1]);
    if (is_float(table)) {
      (dtype_of(table) == DType::f16 ? shared.host.widen_f16 : shared.host.widen_bf16)(bytes.data(),
                                                                                       to, k);
    } else {
      dequantize(shared.context, view_like(table, bytes.data(), {k}), {to, {k}},
                 {.executor = &kThisThread});
    }
  }
}

}  // namespace

bool can_compute(const Tensor& node) {
  const Host& host = runtime().host;
  if (node.op != host.mul_mat && node.op != host.mul_mat_id && node.op != host.get_rows)
    return false;
  const Tensor& weights = *node.src[0];
  const Tensor& input = *node.src[1];
  if (!is_weight_type(weights) || dtype_of(node) != DType::f32 || !host.is_contiguous(&node))
    return false;
  if (node.op == host.get_rows) return host.is_contiguous(&weights) && node.ne[2] * node.ne[3] == 1;
  // A hint says that ggml knows a quicker way than multiplying.
  return is_float(input) && node.op_params[kHint] == 0 && weights.ne[2] * weights.ne[3] > 0;
}

void compute(const ComputeParams& params, const Tensor& node, const Weight* weight) {
  const Host& host = runtime().host;
  if (node.op == host.get_rows) return look_up_rows(params, node, *weight);
  if (params.ith != 0) return serve_leader(params);
  const std::shared_ptr<const Packed> packed = weight != nullptr ? weight->packed() : nullptr;
  const Leader leader(params);
  (node.op == host.mul_mat ? multiply : multiply_by_experts)(node, packed.get(), leader);
}

}  // namespace tilemul::ggml
