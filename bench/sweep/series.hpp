// What the sweep times: series of products that differ in one size.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "bench/workloads/case.hpp"

namespace tilemul::bench {

enum class SweptAxis { m, n, k };

// How the operands lie: B as [K, N], as [N, K] or packed, or A as [K, M] with B as [K, N].
enum class Arrangement { kn, nk, packed, trans_a };
inline constexpr std::array kArrangements{Arrangement::kn, Arrangement::nk, Arrangement::packed,
                                          Arrangement::trans_a};

const char* name_of(SweptAxis axis);
const char* name_of(Arrangement arrangement);

struct Series {
  Type type = Type::f32;
  Arrangement arrangement = Arrangement::kn;
  SweptAxis axis = SweptAxis::m;
  GemmSize fixed;                   // the other two sizes
  std::vector<std::int64_t> sizes;  // along the axis, ascending

  GemmSize at(std::size_t point) const;
  std::string shape() const;  // "Mx1024x1024"
  std::string name() const;   // "f32 packed Mx1024x1024"
};

// Names from the command line. An empty list means all.
struct SweepFilter {
  std::vector<std::string> types;
  std::vector<std::string> arrangements;
  std::vector<std::string> axes;
};

// These throw InputError for a name that they do not know.
std::vector<Series> sweep_series(const SweepFilter& filter);
// The types in which the filter asks for packed weights to be compared with unpacked ones.
std::vector<std::string> types_to_pack(const SweepFilter& filter);

}  // namespace tilemul::bench
