// f16 and bf16 tiles on Hopper. One warpgroup fills a ring of stages, and one more for each 64 rows
// multiplies them. A block walks several tiles, so the next one loads while this one is stored.
#include "gpu/kernels/epilogue.cuh"
#include "gpu/kernels/variants.cuh"
#include "gpu/nvidia/wgmma_producer.cuh"

namespace tilemul::gpu {
namespace {

template <class Shape>
class Consumer {
  static constexpr int kColumns = Shape::kColumns;
  using Sums = float[kColumns / 2];

 public:
  TILEMUL_DEVICE Consumer(const WgmmaArguments& args, int warp)
      : args_(args), common_(args.common), ring_(args), warp_(warp) {}

  TILEMUL_DEVICE void run() {
    for (std::uint32_t index = block_index(); index < common_.grid.work; index += block_count()) {
      const Work work = find_work<Shape::kRows, kColumns, Shape::kDepth>(common_, index);
      Sums totals;
      if constexpr (Shape::kKeepsTotals) {
        for (float& total : totals) total = 0;
        for (int left = work.steps; left > 0; left -= common_.block_steps) {
          Sums sums;
          multiply(sums, min(left, common_.block_steps));
#pragma unroll
          for (int i = 0; i < kColumns / 2; ++i) totals[i] += sums[i];
        }
      } else {
        multiply(totals, work.steps);
      }
      if (common_.grid.cluster.value > 1) return finish_in_cluster(work, totals);
      if (is_only_scaled(work)) {
        store_scaled(work, totals);
      } else {
        store(work, totals);
      }
    }
  }

 private:
  TILEMUL_DEVICE void multiply(Sums& sums, int steps) {
    with_variant(common_, [&](auto variant) { multiply(variant, sums, steps); });
  }

  // One step's instructions are always in flight while the stage before is handed back.
  template <class V>
  TILEMUL_DEVICE void multiply(V, Sums& sums, int steps) {
    // 16 of K further on, in a descriptor's units.
    constexpr int kAStep = V::kAAlongK ? 2 : kLineBytes;
    constexpr int kBStep = V::kBAlongK ? 2 : kLineBytes;
    const bool copied = !args_.a_is_mapped || !args_.b_is_mapped;
    int previous = 0;
#pragma unroll 1
    for (int step = 0; step < steps; ++step) {
      const std::uint64_t a = describe_slabs(ring_.memory() + warp_ / 4 * 64 * kLineBytes);
      const std::uint64_t b = describe_slabs(ring_.memory() + args_.a_bytes);
      ring_.wait_until_full();
      if (copied) fence_shared_for_wgmma();
      begin_wgmma();
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        wgmma<V::kType, V::kAAlongK, V::kBAlongK>(sums, a + i * kAStep, b + i * kBStep,
                                                  i > 0 ? 1 : step);
      }
      commit_wgmma();
      wait_for_wgmma<1>();
      if (step > 0) release(previous);
      previous = ring_.stage();
      ring_.advance();
    }
    wait_for_wgmma<0>();
    pin(sums);
    release(previous);
  }

  TILEMUL_DEVICE void release(int stage) const {
    if (lane_ == 0) arrive(ring_.empty(stage));
  }

  // Writes `Count` groups of eight columns, from group `first`, to this warp's 16 rows at `to`.
  template <int Count, int Pitch>
  TILEMUL_DEVICE void write(float* to, const Sums& sums, int first) const {
    to += lane_ / 4 * Pitch + lane_ % 4 * 2;
#pragma unroll
    for (int j = 0; j < Count; ++j) {
      if (first + j >= kColumns / 8) break;
      const float* four = sums + 4 * (first + j);
      as<float2>(to + j * 8) = {four[0], four[1]};
      as<float2>(to + 8 * Pitch + j * 8) = {four[2], four[3]};
    }
  }

  // A cluster has one tile, so the ring is free to hold the sums.
  TILEMUL_DEVICE void finish_in_cluster(const Work& work, const Sums& sums) const {
    constexpr int kPitch = kColumns + kSumPadding;
    auto* tile = reinterpret_cast<float*>(ring_.start());
    sync_threads<Shape::kConsumerThreads>();
    if (warp_ * 16 < work.rows) write<kColumns / 8, kPitch>(tile + warp_ * 16 * kPitch, sums, 0);
    finish_tile<Shape::kRows, kColumns, 1, Shape::kConsumerThreads>(common_, work, tile);
  }

  TILEMUL_DEVICE std::byte* staging() const {
    return shared_memory() + kWgmmaBarrierBytes + warp_ * kWgmmaStagingBytes;
  }

  // Each warp passes 32 columns at a time through shared memory, so that stores fill whole lines
  // and the epilogue is compiled once.
  TILEMUL_DEVICE void store(const Work& work, const Sums& sums) const {
    constexpr int kPitch = 32 + kSumPadding;
    auto* staged = reinterpret_cast<float*>(staging());
    const Epilogue epilogue(common_, work);
    const int rows = min(16, work.rows - warp_ * 16);
#pragma unroll 1
    for (int start = 0; start < work.columns; start += 32) {
#pragma unroll
      for (int first = 0; first < kColumns; first += 32) {
        if (first == start) write<4, kPitch>(staged, sums, first / 8);
      }
      sync_warp();
      const int column = lane_ % 8 * 4;
#pragma unroll 1
      for (int row = lane_ / 8; row < rows && start + column < work.columns; row += 4) {
        epilogue.store(warp_ * 16 + row, start + column,
                       as<float4>(staged + row * kPitch + column));
      }
      sync_warp();
    }
  }

  TILEMUL_DEVICE bool is_only_scaled(const Work& work) const {
    const Operand& y = common_.y;
    return common_.bias.data == nullptr && common_.activation == Activation::none &&
           y.type != Type::f32 && y.lines_are_dense && y.alignment == 16 && work.columns % 8 == 0;
  }

  // The tensor cores idle during the epilogue, so the commonest one rounds before it stages, which
  // halves the traffic, and has no branches.
  TILEMUL_DEVICE void store_scaled(const Work& work, const Sums& sums) const {
    constexpr int kPitch = kLineBytes + 16;
    const Operand& y = common_.y;
    const int row = warp_ * 16 + lane_ / 8;
    const int column = lane_ % 8 * 8;
    std::byte* to = work.at(y, work.row + row, work.column + column);
    std::byte* written = staging() + lane_ / 4 * kPitch + lane_ % 4 * 4;
    const std::byte* read = staging() + lane_ / 8 * kPitch + column * 2;
#pragma unroll
    for (int first = 0; first < kColumns; first += 64) {
#pragma unroll
      for (int i = 0; i < 16; ++i) {
        if (first + i / 2 * 8 >= kColumns) break;
        const float* two = sums + first / 2 + 2 * i;
        as<std::uint32_t>(written + i % 2 * 8 * kPitch + i / 2 * 16) =
            narrow_pair(y.type, two[0] * common_.alpha, two[1] * common_.alpha);
      }
      sync_warp();
#pragma unroll
      for (int i = 0; i < 16; i += 4) {
        const uint4 chunk = as<uint4>(read + i * kPitch);
        if (row + i < work.rows && first + column < work.columns) {
          as<uint4>(to + i * y.row_stride + first * 2) = chunk;
        }
      }
      sync_warp();
    }
  }

  const WgmmaArguments& args_;
  const Arguments& common_;
  Ring<Shape> ring_;
  int warp_;
  int lane_ = thread_index() % 32;
};

template <class Shape>
TILEMUL_DEVICE void multiply_tiles(const WgmmaArguments& args) {
  constexpr int kConsumerWarps = Shape::kConsumerThreads / 32;
  const int warp = warp_index();
  const int producer_thread = thread_index() - Shape::kConsumerThreads;
  const bool mapped = args.a_is_mapped && args.b_is_mapped;
  if (producer_thread == 0) {
    if (args.a_is_mapped) prefetch_map(args.a_map);
    if (args.b_is_mapped) prefetch_map(args.b_map);
  }
  if (thread_index() < args.stages) {
    init_barrier(Ring<Shape>::full(thread_index()), mapped ? 1 : 1 + 128);
    init_barrier(Ring<Shape>::empty(thread_index()), kConsumerWarps);
    publish_barriers();
  }
  sync_threads<Shape::kThreads>();

  // Three warpgroups start with 168 registers a thread, and 88 + 2 * 208 is as many.
  constexpr bool kMovesRegisters = Shape::kThreads == 384;
  if (warp >= kConsumerWarps) {
    if constexpr (kMovesRegisters) shrink_registers<88>();
    if (!mapped) {
      produce_copied<Shape>(args, producer_thread);
    } else {
      produce_mapped<Shape>(args, warp - kConsumerWarps);
    }
  } else {
    if constexpr (kMovesRegisters) grow_registers<208>();
    Consumer<Shape>(args, warp).run();
  }
}

}  // namespace

#define TILEMUL_DEFINE(rows, columns)                                             \
  TILEMUL_KERNEL(wgmma_##rows##x##columns, (WgmmaShape<rows, columns>::kThreads), \
                 (WgmmaShape<rows, columns>::kBlocksPerSm), WgmmaArguments) {     \
    multiply_tiles<WgmmaShape<rows, columns>>(args);                              \
  }
TILEMUL_WGMMA_KERNELS(TILEMUL_DEFINE)

}  // namespace tilemul::gpu
