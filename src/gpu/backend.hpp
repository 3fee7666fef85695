// The backend for any GPU. A call leaves nothing behind in it but its plan.
#pragma once

#include <memory>

#include "core/backend.hpp"
#include "gpu/driver.hpp"
#include "gpu/plan_cache.hpp"

namespace tilemul::gpu {

class Backend final : public core::Backend {
 public:
  explicit Backend(const std::shared_ptr<Driver>& driver) : Backend(driver, driver->device(), {}) {}

  // Plans for `device`, which may have less than the driver's has.
  Backend(std::shared_ptr<Driver> driver, Device device, const Forced& forced);

  const std::shared_ptr<Driver>& driver() const { return driver_; }

  tilemul_device device() const override { return driver_->id(); }
  void matmul(core::Problem& problem, const core::Resources& resources) override;
  std::int64_t workspace_size(core::Problem& problem,
                              const core::Resources& resources) const override;
  std::string explain(core::Problem& problem, const core::Resources& resources) const override;

  core::PackedLayout packed_layout(tilemul_dtype weights, std::int64_t depth,
                                   std::int64_t columns) const override;
  std::shared_ptr<void> allocate(std::int64_t bytes) override;
  void convert(const core::Conversion& job, const core::Resources& resources) override;

 private:
  Plan orient_and_plan(core::Problem& problem) const;

  std::shared_ptr<Driver> driver_;
  Device device_;
  Forced forced_;
  mutable PlanCache plans_;
};

}  // namespace tilemul::gpu
