// The part of Weights that reads a tilemul_scaling.
#include <algorithm>
#include <vector>

#include "core/integers.hpp"
#include "core/sized.hpp"
#include "core/weights.hpp"
#include "formats/list.hpp"

namespace tilemul::core {
namespace {

using formats::Modifier;

constexpr std::int64_t kShortestGroup = 16;

tilemul_scaling scaling_of(const Array& weights) {
  const auto* given = static_cast<const tilemul_scaling*>(weights.source->layout_data);
  if (given == nullptr) {
    refuse(weights.name, " is ", weights.format->name,
           ", but has no scales: its layout_data must point to a tilemul_scaling");
  }
  tilemul_scaling scaling{};
  read_sized(given, &scaling, sizeof scaling, "scaling");
  return scaling;
}

// The weights that share a scale, or 0 for a whole row.
std::int64_t group_of(const Array& weights, std::int64_t given) {
  const formats::Format& format = *weights.format;
  if (format.sides.has_e4m3_scales) {
    if (given == 0 || given == format.group) return format.group;
    refuse(weights.name, " has groups of ", given, ", but those of ", format.name, " have ",
           format.group);
  }
  if (given < 0 || given > kMaxSpan || given % kShortestGroup != 0) {
    refuse(weights.name, " has groups of ", given, ", but they must be a multiple of ",
           kShortestGroup, ", or 0 for whole rows");
  }
  return given;
}

// Of the variants that serve these weights, the list has the quickest first.
const formats::Descriptor* variant_for(const formats::Descriptor& format,
                                       const formats::Grouping& grouping) {
  const bool has_zeros =
      format.sides.modifier == Modifier::zeros && grouping.modifiers != formats::SideType::none;
  return &*std::ranges::find_if(formats::kFormats, [&](const formats::Descriptor& variant) {
    return variant.dtype == format.dtype && grouping.group % variant.group == 0 &&
           (variant.has_offsets || !has_zeros);
  });
}

}  // namespace

void Weights::read_side_arrays(const Names& names) {
  if (packed) {
    grouping = packed_layout_of(*source).grouping;
    format = variant_for(*format, grouping);
    return;
  }
  const tilemul_scaling scaling = scaling_of(*this);
  const formats::Sides& sides = format->sides;
  const std::int64_t k = shape[rank - 1];
  const std::int64_t group = group_of(*this, scaling.group);
  if (scaling.rows < 0) refuse(name, " has scales for ", scaling.rows, " rows each");
  shared_rows = std::max<std::int64_t>(scaling.rows, 1);
  grouping.scale_count = group == 0 ? 1 : ceil_div(k, group);
  // One group may as well end on a chunk, whatever its length.
  grouping.group =
      grouping.scale_count == 1 ? round_up(k + 1, 256) : std::max(group, kShortestGroup);

  const auto read = [&](std::optional<Array>& array, const tilemul_view* view, const char* argument,
                        Accepts accepts, std::int64_t count) {
    array.emplace(view, argument, accepts).require_unpacked();
    std::vector<std::int64_t> wanted(dims().begin(), dims().end());
    wanted.back() = count;
    if (rank > 1) wanted[rank - 2] = ceil_div(wanted[rank - 2], shared_rows);
    const auto broadcasts = [](std::int64_t extent, std::int64_t to) {
      return extent == to || extent == 1;
    };
    if (!std::ranges::equal(array->dims(), wanted, broadcasts) || array->dims().back() != count) {
      refuse(describe(*this), " in ", format->name, ", so ", argument, " must be ", List(wanted),
             ", or have 1 in axes before the last, but ", describe(*array));
    }
    return kDTypes[view->dtype].side_type;
  };
  grouping.scales =
      read(scales, scaling.scales, names.scales,
           sides.has_e4m3_scales ? Accepts::e4m3 : Accepts::floats, grouping.scale_count);

  const auto read_modifiers = [&](Modifier kind, const tilemul_view* view, const char* argument,
                                  Accepts accepts, std::int64_t count) {
    if (view == nullptr) return;
    if (sides.modifier != kind) refuse(argument, " is set, but ", format->name, " has none");
    grouping.modifiers = read(modifiers, view, argument, accepts, count);
    grouping.modifier_count = count;
  };
  read_modifiers(Modifier::zeros, scaling.zeros, names.zeros, Accepts::zeros, grouping.scale_count);
  read_modifiers(Modifier::tensor_scale, scaling.tensor_scale, names.tensor_scale, Accepts::floats,
                 1);
  format = variant_for(*format, grouping);
}

void Weights::require_side_arrays_like(const Weights& packed_weights) const {
  if (format == nullptr || !format->has_side_arrays()) return;
  if (grouping != packed_weights.grouping) {
    refuse(name, "'s groups, or the types of its side arrays, are not those that were packed");
  }
  const int depth_axis = std::max(rank - 2, 0);
  for_each_array([&](const Array& array) {
    for (int axis = 0; axis < rank; ++axis) {
      if (axis == depth_axis || array.shape[axis] == shape[axis]) continue;
      refuse(describe(array), ", but packed weights have a scale for each row of each matrix");
    }
  });
}

}  // namespace tilemul::core
