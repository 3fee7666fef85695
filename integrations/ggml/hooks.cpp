#include "hooks.hpp"

#include <algorithm>
#include <string_view>

#include "buffer.hpp"
#include "operations.hpp"
#include "team.hpp"

namespace tilemul::ggml {
namespace {

// Looking up rows is no faster here. But token embeddings are often the output layer too, and if
// ggml kept its own copy there would be two. whisper.cpp names no tensor, and has no other table.
bool may_be_output_layer(const Tensor& table) {
  const std::string_view name = table.name.data();
  return name == "token_embd.weight" || name.empty();
}

}  // namespace

Hooks::Hooks(std::string instruction_set)
    : buffer_type_(new_buffer_type(*this)), tally_(std::move(instruction_set)) {}

bool Hooks::is_ours(const Tensor* tensor) const {
  if (tensor == nullptr || tensor->root().buffer == nullptr) return false;
  return runtime().host.type_of(tensor->root().buffer) == buffer_type_;
}

bool Hooks::supports_op(Device* /*device*/, const Tensor* node) {
  const Host& host = runtime().host;
  // A loader offers a weight by asking about a made-up operation on an empty buffer. Any other
  // question is about weights that we have taken, and those can be made plain for any operation.
  const auto* ours = std::ranges::find_if(node->src, [&](const Tensor* in) { return is_ours(in); });
  if (ours == node->src.end()) return false;
  Buffer* buffer = (*ours)->root().buffer;
  if (host.size_of(buffer) != 0 || host.usage_of(buffer) == kUsageWeights) return true;

  const bool is_product = node->op == host.mul_mat || node->op == host.mul_mat_id;
  if (ours != node->src.begin() || !(is_product || node->op == host.get_rows)) return false;
  return or_abort([&] {
    const Tensor& weights = **ours;
    const bool takes = can_compute(*node) && packed_bytes(weights) > 0 &&
                       (is_product || may_be_output_layer(weights));
    tally_.count(weights, takes);
    return takes;
  });
}

// ggml asks this of every node, first while it plans a graph and then on each thread.
TensorTraits* Hooks::get_tensor_traits(const Tensor* /*node*/) {
  return this;
}

// No thread has started on the graph yet, so this is the time to unpack what ggml will read.
bool Hooks::work_size(int /*threads*/, const Tensor* node, std::size_t& size) {
  return or_abort([&] {
    tally_.report_once();
    const bool computes = is_ours(node->src[0]) && can_compute(*node);
    const bool reads_packed = computes && node->src[0]->view_src == nullptr;
    for (const Tensor* input : std::span(node->src).subspan(reads_packed ? 1 : 0)) {
      if (is_ours(input)) Weight::of(*input).make_plain();
    }
    if (computes) size = kTeamBytes;
    return computes;
  });
}

// ggml has sized the work buffer of such a node, since it may yet compute it for reference.
bool Hooks::borrows(const ComputeParams& params, const Tensor& node) const {
  const Host& host = runtime().host;
  if (runtime().settings.claim != Claim::products || (host.has_reference_mode && params.use_ref))
    return false;
  if (node.op == host.get_rows || !can_compute(node) || params.wsize < kTeamBytes) return false;
  Buffer* buffer = node.src[0]->root().buffer;
  return buffer == nullptr || host.is_host(buffer);
}

bool Hooks::compute_forward(ComputeParams* params, Tensor* node) {
  return or_abort([&] {
    const bool is_own = is_ours(node->src[0]);
    if (is_own ? !can_compute(*node) : !borrows(*params, *node)) return false;
    if (!is_own && params->ith == 0) ++borrowed_products_;
    compute(*params, *node, is_own ? &Weight::of(*node->src[0]) : nullptr);
    return true;
  });
}

}  // namespace tilemul::ggml
