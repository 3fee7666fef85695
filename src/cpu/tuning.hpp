// The numbers by which the planners decide, as one table for each instruction
// set. The values here suit vectors of up to 8 floats, and tuning.cpp lists where a set differs.
//
// `routes`, `depths` and `tiles` fix the order of the sums, and so the bits. The rest fix only the
// speed.
#pragma once

#include <cstdint>
#include <limits>

namespace tilemul::cpu {

inline constexpr std::int64_t kNever = std::numeric_limits<std::int64_t>::max();

struct RouteTuning {
  // The most rows for which weights are read in place. Those kernels do more than multiply, so
  // staging overtakes them, the later the more registers they have.
  std::int64_t packed_rows = 96;
  std::int64_t streamed_rows = 48;
  std::int64_t swept_rows = 32;
  std::int64_t dot_rows = 48;
  // Many rows repay widening packed weights once, unless the core widens beside its multiplies.
  bool widens_for_free = false;
  // Streamed weights are widened, which forgoes the speed of pairs.
  std::int64_t streamed_rows_beside_pairs = 12;

  // Short rows of [K, N] let an outer kernel go deep without leaving L1. Either of these makes them
  // long enough to sweep.
  std::int64_t long_row_bytes = 768;
  std::int64_t long_row_columns = kNever;
  // A sweep kernel clears its sums first and moves them last, which takes this K to repay.
  std::int64_t sweep_depth = 24;
  std::int64_t sweep_depth_of_very_few_rows = 48;
  std::int64_t sweep_depth_beside_staging = 96;

  // A dot kernel pays for summing the lanes of each row, and staging for transposing each k, most
  // of all in f16. So beyond a few rows, dot kernels need this much K for each.
  std::int64_t dot_rows_at_any_depth = 4;
  std::int64_t dot_depth_per_row = 12;
  std::int64_t dot_depth_per_row_f16 = 8;

  // Narrow weights leave little work to repay staging a tall A, so the product is transposed, if K
  // is deep enough to repay writing Y across its rows.
  std::int64_t narrow_columns = 32;
  std::int64_t tall_rows_per_column = 8;
  std::int64_t transposing_depth = 512;
};

// The longest chunk and the shortest segment of K, on each route.
struct DepthTuning {
  // Panels take chunks as deep as lets a row of the strip of A have this much of L1. Up to
  // `shallow_rows`, staged weights take shallow chunks, whose rows are longer and better
  // prefetched.
  std::int64_t panel_row_bytes = 1024;
  std::int64_t shallow_row_bytes = 1024;
  std::int64_t shallow_rows = 128;
  // Segments let threads share K, which only a result of up to `small_result` elements needs.
  std::int64_t panel_segment = 2048;
  std::int64_t small_result = 256L * 512;
  std::int64_t large_result_segment = 32768;

  // Memory likes long runs, but a group of columns that several strips read must stay in L2.
  std::int64_t dot_chunk_of_one_row = 16384;
  std::int64_t dot_chunk = 4096;
  std::int64_t dot_few_rows = 4;
  std::int64_t dot_chunk_of_more_f32_rows = 1024;
  std::int64_t dot_segment = 4096;

  // Each segment leaves a whole block of sums to be added, so segments grow with the rows. A
  // shallow K still gets two, since threads share rows of the weights better than columns.
  std::int64_t sweep_chunk = 1024;
  std::int64_t sweep_segment = 256;
  std::int64_t sweep_segment_of_shallow_k = 96;
  std::int64_t sweep_segment_per_row = 64;

  // Each row of a streamed chunk is a stream of its own, and the hardware follows only so many,
  // unless the rows are short enough to make one.
  std::int64_t streams = 8;
  std::int64_t streamed_chunk_bytes = 32 << 10;
  std::int64_t streamed_segment = 256;
};

struct BlockTuning {
  std::int64_t most_columns = 1024;
  std::int64_t most_columns_of_few_rows = 8192;
  // A larger L2 spares room for the next chunk of staged weights, which is prefetched into it.
  std::int64_t small_l2 = 512 << 10;

  // In place, rows of A may be misaligned or share a set of L1. An outer kernel's few rows survive
  // that. Those of other kernels are copied if the product is larger than this.
  std::int64_t a_in_place_rows = 4;
  std::int64_t a_in_place_columns = 64;
  std::int64_t a_in_place_depth = 255;
  // Rows of A that are not contiguous are staged many at a time, to use whole cache lines.
  std::int64_t strips_of_strided_a = 16;

  // In cycles: staging an element of A, reading a byte of the weights, staging one of them, and
  // starting on a piece of a row of [K, N].
  double per_a_element = 0.4;
  double per_weight_byte = 1.0 / 16;
  double per_staged_weight = 0.2;
  double per_weight_run = 100;
};

struct PrefetchTuning {
  // Up to here, the weights take enough of the time to pay for prefetching them.
  std::int64_t most_rows = 128;
  // The hardware does better alone on streams of this length that are read once, unless the vectors
  // are so wide that they leave time for requests.
  std::int64_t long_stream_bytes = 2048;
  bool has_time_for_requests = false;
  // Smaller layers are over before requests could help.
  std::int64_t least_layer_bytes = 64 << 10;

  // Few rows on a packed layer wait for memory, which a core reads faster in several long streams
  // than in one. So up to this many rows for each byte of a weight, a block is only a few panels
  // wide, and those are requested side by side. More rows would lose by staging A for each block.
  std::int64_t rows_in_streams_per_byte = 0;

  // Some cores read memory fastest when left alone. There, this many rows go without requests: on
  // packed weights, and on [N, K] with rows of this length. Kernels that widen their weights are
  // bound by arithmetic sooner.
  std::int64_t unaided_packed_rows = 0;
  std::int64_t unaided_dot_rows = 0;
  std::int64_t unaided_stream_bytes = 4096;
  std::int64_t unaided_widening_rows = 0;
};

// For a set with tile registers.
struct TileTuning {
  // Staging a weight for tiles takes about 0.2 cycles on top of its wait for memory, while widening
  // kernels take 1/32 for each row and overlap that wait.
  std::int64_t widened_rows = 8;
  // Configuring tiles, filling them and storing them takes some 500 cycles, in which vectors would
  // do this many multiplications.
  double least_strip = 500 * 32;
  // Storing the accumulators is slow, so chunks of K are deep: as deep as lets a strip of A fill
  // this much of L1's 48 KB.
  std::int64_t strip_bytes = 32 << 10;
  double per_a_element = 0.2;  // half the bytes of a widened one
  // Rows of A that lie a multiple of this apart share too few sets of L1 to be read in place.
  std::int64_t colliding_a_stride = 2048;
  // From this K, one strip on a packed layer takes narrow blocks: see rows_in_streams_per_byte.
  std::int64_t depth_in_streams = 512;

  // A tall A streams past a narrow B, if all of B can wait in L2 and K is deep enough to repay
  // transposing the result.
  std::int64_t narrow_columns = 128;
  std::int64_t tall_rows = 128;
  std::int64_t tall_rows_per_column = 4;
  std::int64_t streaming_depth = 256;
  std::int64_t streaming_depth_per_column = 8;
  // Memory likes long runs, so then a chunk of B fills a quarter of L2's 2 MB. The hardware alone
  // fetches the longest chunks of A at full speed.
  std::int64_t narrow_chunk_bytes = 512 << 10;
  std::int64_t streaming_chunk = 4096;
  std::int64_t streaming_segment = 8192;

  // From this many rows, tiles on quantised weights beat VNNI: sooner if the format is exact in
  // bf16, which is quicker to decode.
  std::int64_t quantized_rows = 48;
  std::int64_t exact_quantized_rows = 8;
};

struct QuantizedTuning {
  // How many strips of direct kernels cost less than decoding to a panel.
  std::int64_t float_passes = 2;
  std::int64_t int8_passes = 2;
  // Direct kernels take this much of K at a time.
  std::int64_t direct_depth = 4096;
  // A group of columns has enough weights to repay the epilogue's call, and few enough to be
  // prefetched into L1.
  std::int64_t group_weights = 32 << 10;
  // On some cores, direct kernels get most weights a second by requests that stop at L2, in four
  // streams. On others those must go on to L1.
  bool requests_stop_at_l2 = false;
  // Whether a group is only as wide as the tile for these rows, and not as that for one.
  bool narrows_groups = false;
  // From this many rows, `auto` rounds weights that cannot meet int8 to bf16, if the set has pairs.
  // Without tiles it is reasoned: pairs halve the products, and rounding costs four rows of them.
  std::int64_t rounded_float_rows = 16;
  // A float panel's columns, whose chunk stays in L2 while the rows pass.
  std::int64_t float_columns = 64;

  // Rough cycles for a vector of weights: to decode them, and to multiply them by a row.
  double int8_decoding = 0.44;
  double int8_per_row = 0.275;
  double float_decoding = 1.25;
  double float_per_row = 0.625;
};

struct Tuning {
  RouteTuning routes{};
  DepthTuning depths{};
  BlockTuning blocks{};
  PrefetchTuning prefetch{};
  TileTuning tiles{};
  QuantizedTuning quantized{};
};

extern const Tuning kPortableTuning;
extern const Tuning kAvx2Tuning;
extern const Tuning kAvx512Tuning;
extern const Tuning kZen5Tuning;
extern const Tuning kAmxTuning;
extern const Tuning kNeonTuning;

}  // namespace tilemul::cpu
