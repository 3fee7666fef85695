// From the sums of a tile in shared memory, and of the blocks that split its K, to Y.
#pragma once

#include "gpu/kernels/epilogue.cuh"

namespace tilemul::gpu {

// Passes this block's share of the tile to `store`, in quads that are summed over a cluster of at
// most `Ranks`. A thread loads `Batch` quads from every block before it uses the first.
template <int Columns, int Threads, int Ranks, int Batch, class Store>
TILEMUL_DEVICE void add_blocks(const Work& work, int cluster, const float* sums, Store store) {
  constexpr unsigned kQuads = Columns / 4;
  const unsigned end = work.rows * kQuads;
  const unsigned stride = cluster * Threads;
#pragma unroll 1
  for (unsigned first = work.rank * Threads + thread_index(); first < end;
       first += Batch * stride) {
    float4 shares[Batch][Ranks];
#pragma unroll
    for (int i = 0; i < Batch; ++i) {
      const unsigned quad = min(first + i * stride, end - 1);
      const float* mine = sums + quad * 4 + quad / kQuads * kSumPadding;
#pragma unroll
      for (int rank = 0; rank < Ranks; ++rank) {
        // Adding -0 changes nothing, not even the sign of a zero.
        shares[i][rank] = {-0.0F, -0.0F, -0.0F, -0.0F};
        if (rank == 0 || rank < cluster) {
          shares[i][rank] = Ranks == 1 ? as<float4>(mine) : load_from_block(mine, rank);
        }
      }
    }
#pragma unroll
    for (int i = 0; i < Batch; ++i) {
      float4 total = shares[i][0];
#pragma unroll
      for (int rank = 1; rank < Ranks; ++rank) total = total + shares[i][rank];
      const unsigned quad = first + i * stride;
      const int column = quad % kQuads * 4;
      if (quad < end && column < work.columns) store(quad / kQuads, column, total);
    }
  }
}

// Finishes a tile whose sums the first `Threads` threads have just written to shared memory, as
// [Groups][Rows][Columns + kSumPadding]. Groups and then the blocks of the cluster are added in a
// fixed order. `Plain` promises a call that is only scaled.
template <int Rows, int Columns, int Groups, int Threads, bool Plain = false>
TILEMUL_DEVICE void finish_tile(const Arguments& args, const Work& work, float* sums) {
  constexpr int kPitch = Columns + kSumPadding;
  constexpr int kQuads = Columns / 4;
  constexpr bool kIsLarge = Rows * kQuads >= 4 * Threads;
  const int cluster = static_cast<int>(args.grid.cluster.value);
  if constexpr (Groups > 1) {
    sync_threads<Threads>();
#pragma unroll
    for (int done = 0; done < Rows * kQuads; done += Threads) {
      const unsigned quad = done + thread_index();
      if (Rows * kQuads % Threads != 0 && quad >= Rows * kQuads) break;
      float* first = sums + quad * 4 + quad / kQuads * kSumPadding;
      float4 total = as<float4>(first);
#pragma unroll
      for (int group = 1; group < Groups; ++group) {
        total = total + as<float4>(first + group * Rows * kPitch);
      }
      as<float4>(first) = total;
    }
  }
  const Epilogue epilogue(args, work);
  if (cluster > 1) {
    sync_cluster();
  } else {
    sync_threads<Threads>();
  }
  const auto general = [&](int i, int j, float4 x) { epilogue.store(i, j, x); };
  const auto narrow = [&](int i, int j, float4 x) { epilogue.store_scaled<false>(i, j, x); };
  const auto wide = [&](int i, int j, float4 x) { epilogue.store_scaled<true>(i, j, x); };
  if (!Plain && !args.is_only_scaled) {
    add_blocks<Columns, Threads, kMaxCluster, 1>(work, cluster, sums, general);
  } else if (!epilogue.has_wide_stores()) {
    add_blocks<Columns, Threads, kMaxCluster, 1>(work, cluster, sums, narrow);
  } else if (kIsLarge && !Plain && cluster == 1) {
    add_blocks<Columns, Threads, 1, 4>(work, 1, sums, wide);
  } else if (kIsLarge && cluster == 2) {
    add_blocks<Columns, Threads, 2, 4>(work, 2, sums, wide);
  } else {
    add_blocks<Columns, Threads, kMaxCluster, 1>(work, cluster, sums, wide);
  }
  // A block's shared memory must outlast the others' reads of it.
  if (cluster > 1) meet_cluster();
}

}  // namespace tilemul::gpu
