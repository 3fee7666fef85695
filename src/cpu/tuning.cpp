#include "cpu/tuning.hpp"

namespace tilemul::cpu {

constexpr Tuning kPortableTuning{};

// Measured on AMD's Zen 3.
constexpr Tuning kAvx2Tuning{.prefetch = {.rows_in_streams_per_byte = 2},
                             .quantized = {.int8_passes = 1}};

// Measured on Zen 4. A tile is four times as wide as AVX2's, and so sooner done with its
// sums, which deeper chunks make up for.
constexpr Tuning kAvx512Tuning{
    .routes = {.swept_rows = 64, .dot_rows = 72, .long_row_columns = 160},
    .depths = {.panel_row_bytes = 2048},
    .prefetch = {.has_time_for_requests = true},
    .quantized = {.requests_stop_at_l2 = true}};

// Measured on Zen 5, whose hardware follows a few streams of floats a tenth faster than requests
// do.
constexpr Tuning kZen5Tuning{
    .routes = {.swept_rows = 64, .dot_rows = 72, .widens_for_free = true, .long_row_columns = 160},
    .depths = kAvx512Tuning.depths,
    .prefetch = {.has_time_for_requests = true,
                 .unaided_packed_rows = 4,
                 .unaided_dot_rows = 2,
                 .unaided_widening_rows = 1},
    .quantized = {.narrows_groups = true}};

// Measured on Sapphire and Emerald Rapids. A kernel reads several streams, but outside narrow
// blocks its requests make only one, which these cores fetch at two thirds the speed of four.
constexpr Tuning kAmxTuning{.routes = kAvx512Tuning.routes,
                            .depths = kAvx512Tuning.depths,
                            .prefetch = {.has_time_for_requests = true,
                                         .rows_in_streams_per_byte = 4,
                                         .unaided_packed_rows = 4,
                                         .unaided_dot_rows = 4,
                                         .unaided_widening_rows = 4},
                            .quantized = {.requests_stop_at_l2 = true, .rounded_float_rows = 6}};

// Reasoned from its 32 registers, and not measured. With multiplies by lane, a second pass over
// quantised weights takes 10 to 35% more vector operations than decoding them.
constexpr Tuning kNeonTuning{.routes = {.dot_rows = 72},
                             .quantized = {.float_passes = 1, .int8_passes = 1}};

}  // namespace tilemul::cpu
