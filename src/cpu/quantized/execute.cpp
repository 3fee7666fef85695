#include "cpu/quantized/execute.hpp"

#include <algorithm>
#include <cstdlib>

#include "cpu/quantized/prepare.hpp"
#include "cpu/quantized/worker.hpp"
#include "cpu/work_queue.hpp"

namespace tilemul::cpu::quantized {
namespace {

class Execution {
 public:
  Execution(const core::Problem& problem, const Plan& plan, const InstructionSet& isa,
            const Team& team, std::byte* scratch)
      : problem_(problem),
        plan_(plan),
        isa_(isa),
        team_(team),
        queue_memory_(scratch),
        prepared_(scratch + WorkQueue::bytes_needed(plan.workers)),
        worker_memory_(scratch + (plan.scratch_bytes() - plan.workers * plan.scratch.size)) {
    for (int i = 0; i < problem.batch.rank(); ++i) {
      const core::BatchAxis& axis = problem.batch.axis(i);
      (axis.strides.a != 0 ? distinct_ : repeats_).append(axis);
    }
  }

  void run() const {
    for (std::int64_t matrix = 0; matrix < distinct_.count(); matrix += plan_.band_matrices) {
      for (std::int64_t row = 0; row < problem_.m; row += plan_.band_rows) {
        const Band band{matrix, std::min(plan_.band_matrices, distinct_.count() - matrix), row,
                        std::min(plan_.band_rows, problem_.m - row)};
        prepare_band(band);
        multiply_band(band);
      }
    }
  }

 private:
  struct Band {
    std::int64_t first_matrix;  // of the distinct ones
    std::int64_t matrices;
    std::int64_t first_row;
    std::int64_t rows;
  };

  // To the band's first row in one of its matrices. Its rows are counted from there.
  core::Offsets offsets_of(const Band& band, std::int64_t matrix) const {
    const core::Offsets row{problem_.a.row_stride,    0, problem_.y.row_stride,
                            problem_.bias.row_stride, 0, 0};
    return distinct_.offsets(band.first_matrix + matrix) + core::scaled(row, band.first_row);
  }

  void prepare_band(const Band& band) const {
    const std::int64_t chunks = core::ceil_div(problem_.k, kChunk);
    const std::int64_t strips = core::ceil_div(band.rows, kPanel);
    const int workers = preparing_workers(band.matrices * band.rows * problem_.k, plan_.workers);
    team_.share(band.matrices * strips * chunks, workers, queue_memory_, [&](std::int64_t item) {
      const std::int64_t row = item / chunks % strips * kPanel;
      const std::int64_t matrix = item / chunks / strips;
      prepare(problem_, plan_, isa_, offsets_of(band, matrix).a, item % chunks, row,
              std::min(band.rows, row + kPanel), prepared_ + matrix * plan_.a_matrix_bytes);
    });
  }

  void multiply_band(const Band& band) const {
    const std::int64_t blocks = plan_.blocks_in(band.rows);
    const std::int64_t items = band.matrices * repeats_.count() * blocks;
    team_.share(items, plan_.workers, queue_memory_, [&](int index, const WorkQueue& queue) {
      const Worker worker(problem_, plan_, isa_, worker_memory_ + index * plan_.scratch.size);
      queue.drain(index, [&](std::int64_t item) {
        const auto [matrix, repeat] = std::div(item / blocks, repeats_.count());
        Block block = block_at(problem_, plan_, band.rows, item % blocks);
        block.offsets = offsets_of(band, matrix) + repeats_.offsets(repeat);
        worker.compute(block, prepared_ + matrix * plan_.a_matrix_bytes);
      });
    });
  }

  const core::Problem& problem_;
  const Plan& plan_;
  const InstructionSet& isa_;
  const Team& team_;
  std::byte* queue_memory_;
  std::byte* prepared_;
  std::byte* worker_memory_;
  core::Batch distinct_;  // the batch's axes along which A changes
  core::Batch repeats_;   // and the others
};

}  // namespace

void execute(const core::Problem& problem, const Plan& plan, const InstructionSet& isa,
             const Team& team, std::byte* scratch) {
  Execution(problem, plan, isa, team, scratch).run();
}

}  // namespace tilemul::cpu::quantized
