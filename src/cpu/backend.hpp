// The CPU as a device: a machine, its threads and its scratch memory.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "core/backend.hpp"
#include "cpu/instruction_sets.hpp"
#include "cpu/machine.hpp"
#include "cpu/scratch.hpp"
#include "cpu/thread_pool.hpp"

namespace tilemul::cpu {

// Transposes a product of floats if that suits the kernels better. Plans are made after this.
void orient(core::Problem& problem, const Machine& machine);

class Backend final : public core::Backend {
 public:
  explicit Backend(const Machine& machine) : tiers_{{1, machine, std::nullopt}} {}
  Backend(const Choice& choice, std::span<const CacheTier> tiers);

  tilemul_device device() const override { return {TILEMUL_DEVICE_CPU, 0}; }

  void matmul(core::Problem& problem, const core::Resources& resources) override;
  std::int64_t workspace_size(core::Problem& problem,
                              const core::Resources& resources) const override;
  std::string explain(core::Problem& problem, const core::Resources& resources) const override;

  core::PackedLayout packed_layout(tilemul_dtype weights, std::int64_t depth,
                                   std::int64_t columns) const override;
  std::shared_ptr<void> allocate(std::int64_t bytes) override;
  void convert(const core::Conversion& job, const core::Resources& resources) override;
  void gather_matmul(const core::Gather& gather, const core::Resources& resources) override;
  std::int64_t gather_workspace_size(const core::Gather& gather,
                                     const core::Resources& resources) const override;

  // As one thread sees it, with all that the operating system grants, which this asks for.
  const Machine& machine() const { return granted(tiers_[0]); }
  ThreadPool& pool() { return pool_; }

 private:
  // The machine as this many threads or more see it.
  struct Tier {
    int fewest_threads;
    Machine machine;
    std::optional<Machine> without_tiles;  // if the operating system may refuse them
  };

  const Tier& tier_of(int threads) const;
  const Machine& granted(const Tier& tier) const;
  // The same, but it asks only if this problem would run on tiles.
  const Machine& machine_for(const core::Problem& problem, const Tier& tier) const;

  // Returns body(machine, plan), where the plan's type follows that of the weights.
  template <class Body>
  auto with_plan(core::Problem& problem, int threads, const Body& body) const;

  // Calls body(scratch).
  template <class Body>
  void with_scratch(std::int64_t bytes, const core::Resources& resources, const Body& body);

  std::vector<Tier> tiers_;
  bool (*ask_for_tiles_)() = nullptr;
  ThreadPool pool_;
  ScratchShelf scratch_;
};

}  // namespace tilemul::cpu
