// Answers ggml's questions: who takes a weight, and who computes a node.
#pragma once

#include <atomic>

#include "abi.hpp"
#include "tally.hpp"

namespace tilemul::ggml {

class Hooks final : public ExtraBufferType, private TensorTraits {
 public:
  explicit Hooks(std::string instruction_set);

  BufferType* buffer_type() const { return buffer_type_; }
  // Those on weights in ggml's own buffers, under Claim::products.
  std::int64_t borrowed_products() const { return borrowed_products_; }

  bool supports_op(Device* device, const Tensor* node) override;
  TensorTraits* get_tensor_traits(const Tensor* node) override;

 private:
  bool work_size(int threads, const Tensor* node, std::size_t& size) override;
  bool compute_forward(ComputeParams* params, Tensor* node) override;

  bool is_ours(const Tensor* tensor) const;
  bool borrows(const ComputeParams& params, const Tensor& node) const;

  BufferType* buffer_type_;
  Tally tally_;
  std::atomic<std::int64_t> borrowed_products_ = 0;
};

}  // namespace tilemul::ggml
