#include "cpu/tuning.hpp"

namespace tilemul::cpu {

constexpr Tuning kPortableTuning{};

// Measured on AMD's Zen 3.
constexpr Tuning kAvx2Tuning{};

// Measured on Zen 4 and Zen 5. A tile is four times as wide as AVX2's, and so sooner done with its
// sums, which deeper chunks make up for.
constexpr Tuning kAvx512Tuning{
    .routes = {.swept_rows = 64, .dot_rows = 72, .long_row_columns = 160},
    .depths = {.panel_row_bytes = 2048},
    .prefetch = {.has_time_for_requests = true}};

// Measured on Sapphire Rapids, whose cores fetch one stream at two thirds the speed of four.
constexpr Tuning kAmxTuning{.routes = kAvx512Tuning.routes,
                            .depths = kAvx512Tuning.depths,
                            .prefetch = {.has_time_for_requests = true, .unaided_rows = 4}};

// Reasoned from its 32 registers, and not measured.
constexpr Tuning kNeonTuning{.routes = {.dot_rows = 72}};

}  // namespace tilemul::cpu
