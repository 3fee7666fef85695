// The backend for WebGPU. It plans, and leaves the rest to an executor.
#pragma once

#include <memory>

#include "core/backend.hpp"
#include "webgpu/executor.hpp"
#include "webgpu/plan.hpp"

namespace tilemul::webgpu {

class Backend final : public core::Backend {
 public:
  explicit Backend(const std::shared_ptr<Executor>& executor)
      : Backend(executor, executor->limits(), {}) {}

  // Plans within `limits`, which may be tighter than the executor's.
  Backend(std::shared_ptr<Executor> executor, const Limits& limits, const Forced& forced)
      : executor_(std::move(executor)), limits_(limits), forced_(forced) {}

  const std::shared_ptr<Executor>& executor() const { return executor_; }

  tilemul_device device() const override { return executor_->id(); }
  void matmul(core::Problem& problem, const core::Resources& resources) override;
  std::int64_t workspace_size(core::Problem& problem,
                              const core::Resources& resources) const override;
  std::string explain(core::Problem& problem, const core::Resources& resources) const override;

  core::PackedLayout packed_layout(tilemul_dtype weights, std::int64_t depth,
                                   std::int64_t columns) const override;
  std::shared_ptr<void> allocate(std::int64_t bytes) override;
  void convert(const core::Conversion& job, const core::Resources& resources) override;

 private:
  Plan plan_for(core::Problem& problem) const;

  std::shared_ptr<Executor> executor_;
  Limits limits_;
  Forced forced_;
};

}  // namespace tilemul::webgpu
