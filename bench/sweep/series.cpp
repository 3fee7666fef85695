#include "bench/sweep/series.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <iterator>
#include <numeric>
#include <set>

#include "bench/errors.hpp"
#include "bench/files/normalize.hpp"

namespace tilemul::bench {
namespace {

constexpr std::int64_t kMostRows = 80;
constexpr std::int64_t kLargestPower = 4096;
constexpr std::int64_t kFixedSize = 1024;

// N and K are swept where reading B binds, where multiplying does, and in between.
constexpr std::array<std::int64_t, 3> kFixedRows{1, 8, 64};

// Each power of two with its neighbours, and an odd size half way to it from the one before.
std::vector<std::int64_t> awkward_sizes() {
  std::set<std::int64_t> sizes;
  for (std::int64_t power = 2; power <= kLargestPower; power *= 2) {
    sizes.insert({power * 3 / 4 | 1, power - 1, power, power + 1});
  }
  return {sizes.begin(), sizes.end()};
}

std::vector<Series> shapes_along(SweptAxis axis) {
  if (axis == SweptAxis::m) {
    std::vector<std::int64_t> rows(kMostRows);
    std::iota(rows.begin(), rows.end(), 1);
    return {{.axis = axis, .fixed = {0, kFixedSize, kFixedSize}, .sizes = rows}};
  }
  std::vector<Series> shapes;
  shapes.reserve(kFixedRows.size());
  for (const std::int64_t rows : kFixedRows) {
    shapes.push_back(
        {.axis = axis, .fixed = {rows, kFixedSize, kFixedSize}, .sizes = awkward_sizes()});
  }
  return shapes;
}

// In the order of `names`, and spelt as in `all`.
std::vector<std::string> choose(const std::vector<std::string>& all,
                                const std::vector<std::string>& names, std::string_view option) {
  std::vector<std::string> chosen;
  for (const std::string& name : names) {
    const auto matches = [&](const std::string& choice) { return fold(choice) == fold(name); };
    const auto found = std::ranges::find_if(all, matches);
    if (found == all.end()) fail("{}: \"{}\" is not one of {}", option, name, fmt::join(all, ", "));
    if (std::ranges::none_of(chosen, matches)) chosen.push_back(*found);
  }
  return names.empty() ? all : chosen;
}

// Those of `all` that are named.
template <class Choice, std::size_t Count>
std::vector<Choice> named(const std::array<Choice, Count>& all,
                          const std::vector<std::string>& names) {
  std::vector<Choice> found;
  for (const std::string& name : names) {
    std::ranges::copy_if(all, std::back_inserter(found),
                         [&](Choice choice) { return name_of(choice) == name; });
  }
  return found;
}

SweepFilter spelt_out(const SweepFilter& filter) {
  return {choose(type_names(), filter.types, "--dtype"),
          choose({"kn", "nk", "packed", "trans-a"}, filter.arrangements, "--layout"),
          choose({"M", "N", "K", "packing"}, filter.axes, "--axis")};
}

}  // namespace

const char* name_of(SweptAxis axis) {
  if (axis == SweptAxis::m) return "M";
  return axis == SweptAxis::n ? "N" : "K";
}

const char* name_of(Arrangement arrangement) {
  switch (arrangement) {
    case Arrangement::kn: return "kn";
    case Arrangement::nk: return "nk";
    case Arrangement::packed: return "packed";
    case Arrangement::trans_a: return "trans-a";
  }
  return "";
}

GemmSize Series::at(std::size_t point) const {
  const auto size = [&](SweptAxis which, std::int64_t otherwise) {
    return which == axis ? sizes.at(point) : otherwise;
  };
  return {size(SweptAxis::m, fixed.m), size(SweptAxis::n, fixed.n), size(SweptAxis::k, fixed.k)};
}

std::string Series::shape() const {
  const auto text = [&](SweptAxis which, std::int64_t size) {
    return which == axis ? name_of(axis) : std::to_string(size);
  };
  return fmt::format("{}x{}x{}", text(SweptAxis::m, fixed.m), text(SweptAxis::n, fixed.n),
                     text(SweptAxis::k, fixed.k));
}

std::string Series::name() const {
  return fmt::format("{} {} {}", name_of(type), name_of(arrangement), shape());
}

std::vector<Series> sweep_series(const SweepFilter& filter) {
  const SweepFilter chosen = spelt_out(filter);
  const auto types = named(std::array{Type::f32, Type::f16, Type::bf16}, chosen.types);
  const auto arrangements = named(kArrangements, chosen.arrangements);
  const auto axes = named(std::array{SweptAxis::m, SweptAxis::n, SweptAxis::k}, chosen.axes);
  std::vector<Series> all;
  for (const SweptAxis axis : axes) {
    for (Series& series : shapes_along(axis)) {
      for (const Type type : types) {
        for (const Arrangement arrangement : arrangements) {
          series.type = type;
          series.arrangement = arrangement;
          all.push_back(series);
        }
      }
    }
  }
  return all;
}

std::vector<std::string> types_to_pack(const SweepFilter& filter) {
  const SweepFilter chosen = spelt_out(filter);
  const bool wanted = std::ranges::count(chosen.axes, "packing") > 0 &&
                      std::ranges::count(chosen.arrangements, "packed") > 0;
  return wanted ? chosen.types : std::vector<std::string>();
}

}  // namespace tilemul::bench
