#include "cpu/quantized/side_arrays.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "core/buffer.hpp"
#include "core/integers.hpp"

namespace tilemul::cpu::quantized {
namespace {

using formats::Layout;
using formats::Modifier;
using formats::SideType;

enum class Which { scales, modifiers };

// One of the two arrays, for the panel that starts at `first_row`.
class PanelSide {
 public:
  PanelSide(const Weights& weights, Which which, std::int64_t first_row)
      : type(which == Which::scales ? weights.grouping.scales : weights.grouping.modifiers),
        is_packed(weights.layout == Layout::packed),
        first_row_(first_row),
        shared_rows_(weights.shared_rows),
        array_(which == Which::scales ? weights.scales : weights.modifiers) {
    if (!is_packed) return;
    const formats::Grouping& grouping = weights.grouping;
    const std::int64_t before = weights.row_stride - grouping.modifier_bytes() -
                                (which == Which::scales ? grouping.scale_bytes() : 0);
    array_ = {weights.data + first_row * weights.row_stride + kPanel * before, size_of(type),
              kPanel * size_of(type)};
    first_row_ = 0;
  }

  // The row counts within the panel.
  std::byte* at(std::int64_t row, std::int64_t group) const {
    const std::int64_t own =
        shared_rows_ == 1 ? first_row_ + row : (first_row_ + row) / shared_rows_;
    return array_.data + own * array_.row_stride + group * array_.group_stride;
  }
  std::int64_t group_stride() const { return array_.group_stride; }

  SideType type;
  bool is_packed;

 private:
  std::int64_t first_row_;
  std::int64_t shared_rows_;
  formats::SideArray array_;
};

template <std::size_t Size>
void copy_elements(const std::byte* from, std::int64_t from_stride, std::byte* to,
                   std::int64_t to_stride, std::int64_t count) {
  for (std::int64_t i = 0; i < count; ++i)
    std::memcpy(to + i * to_stride, from + i * from_stride, Size);
}

void copy_row(const PanelSide& from, std::int64_t row, std::int64_t first, std::int64_t count,
              std::byte* to, std::int64_t stride) {
  const std::int64_t size = size_of(from.type);
  const auto copy = size == 1 ? copy_elements<1> : size == 2 ? copy_elements<2> : copy_elements<4>;
  copy(from.at(row, first), from.group_stride(), to, stride, count);
}

void copy_groups(const PanelSide& from, const PanelSide& to, std::int64_t rows, std::int64_t first,
                 std::int64_t count) {
  if (count == 0) return;
  if (to.is_packed && rows < kPanel) std::memset(to.at(0, first), 0, count * to.group_stride());
  for (std::int64_t row = 0; row < rows; ++row)
    copy_row(from, row, first, count, to.at(row, first), to.group_stride());
}

// A span has at most this many entries, and so groups.
struct alignas(core::kCacheLine) Gathered : std::array<std::byte, kMostSideEntries * kLine> {};

// As if they were packed.
const std::byte* find_groups(const PanelSide& side, std::int64_t rows, std::int64_t first,
                             std::int64_t count, Gathered& room) {
  if (side.is_packed) return side.at(0, first);
  const std::int64_t size = size_of(side.type);
  if (rows < kPanel) std::memset(room.data(), 0, count * kPanel * size);
  for (std::int64_t row = 0; row < rows; ++row)
    copy_row(side, row, first, count, &room[row * size], kPanel * size);
  return room.data();
}

}  // namespace

SideEntries::SideEntries(const Weights& weights)
    : shift(std::countr_zero(static_cast<std::uint64_t>(weights.grouping.group | kChunk))),
      bytes(side_entry_bytes(*weights.format)) {}

std::int64_t SideEntries::bytes_in(std::int64_t slices) const {
  return (((slices * kSlice - 1) >> shift) + 1) * bytes;
}

void widen_sides(const F32Routines& routines, const Weights& weights, const Span& span,
                 const Span& next, std::byte* to) {
  const SideEntries entries(weights);
  const formats::Sides& sides = weights.format->sides;
  const std::int64_t group = weights.grouping.group;
  const std::int64_t first = span.slice * kSlice / group;
  const std::int64_t count = core::ceil_div((span.slice + span.slices) * kSlice, group) - first;
  const std::int64_t groups_ahead = next.slice * kSlice / group - first;
  const std::int64_t panel_bytes = entries.bytes_in(span.slices);
  const SideLines all{.repeats = group >> entries.shift,
                      .first_repeats = ((first + 1) * group - span.slice * kSlice) >> entries.shift,
                      .lines = panel_bytes / entries.bytes,
                      .stride = entries.bytes};
  Gathered room;
  alignas(core::kCacheLine) std::array<float, kPanel> factors;
  for (std::int64_t c = 0; c < span.columns; c += kPanel, to += panel_bytes) {
    const auto widen = [&](const PanelSide& side, SideLines job, bool has_groups) {
      job.from = find_groups(side, std::min(kPanel, span.columns - c), has_groups ? first : 0,
                             has_groups ? count : 1, room);
      if (side.is_packed) {
        job.ahead = (next.column - span.column) * weights.row_stride +
                    (has_groups ? groups_ahead * side.group_stride() : 0);
      }
      routines.widen_side[static_cast<int>(side.type)](job);
    };
    const PanelSide modifiers(weights, Which::modifiers, span.column + c);
    const bool has_modifiers = modifiers.type != SideType::none;
    SideLines job = all;
    job.to = to;
    if (has_modifiers && sides.modifier == Modifier::tensor_scale) {
      widen(modifiers, {.lines = 1, .to = reinterpret_cast<std::byte*>(factors.data())}, false);
      job.factors = factors.data();
    }
    widen({weights, Which::scales, span.column + c}, job, true);
    if (!weights.format->has_offsets) continue;

    job.to += kLine;
    if (has_modifiers) {
      factors.fill(-1);
      job.factors = factors.data();
      job.addend = static_cast<float>(sides.code_of_zero);
      widen(modifiers, job, true);
      continue;
    }
    factors.fill(static_cast<float>(sides.code_of_zero - sides.usual_zero));
    for (std::int64_t i = 0; i < job.lines; ++i)
      std::memcpy(job.to + i * job.stride, &factors, kLine);
  }
}

void copy_sides(const Weights& from, const Weights& to, const Span& panel) {
  const formats::Grouping& grouping = from.grouping;
  const std::int64_t first = core::ceil_div(panel.slice * kSlice, grouping.group);
  const std::int64_t end = core::ceil_div((panel.slice + panel.slices) * kSlice, grouping.group);
  for (const auto& [which, count] : {std::pair{Which::scales, grouping.scale_count},
                                     {Which::modifiers, grouping.modifier_count}}) {
    copy_groups({from, which, panel.column}, {to, which, panel.column}, panel.columns, first,
                std::max<std::int64_t>(std::min(end, count) - first, 0));
  }
}

void apply_sides(const Weights& weights, std::int64_t row, std::int64_t slice,
                 std::span<double> values) {
  const formats::Sides& sides = weights.format->sides;
  const PanelSide scales(weights, Which::scales, core::round_down(row, kPanel));
  const PanelSide modifiers(weights, Which::modifiers, core::round_down(row, kPanel));
  const auto load = [&](const PanelSide& side, std::int64_t group) {
    return formats::load(side.type, side.at(row % kPanel, group));
  };
  const bool has_modifiers = modifiers.type != SideType::none;
  const bool has_zeros = has_modifiers && sides.modifier == Modifier::zeros;
  const float factor = has_modifiers && !has_zeros ? load(modifiers, 0) : 1;
  const std::int64_t length = weights.grouping.group;
  for (std::int64_t i = 0, group = slice * kSlice / length; i < std::ssize(values); ++group) {
    const double scale = load(scales, group) * factor;
    const double zero = has_zeros ? double{load(modifiers, group)} : sides.usual_zero;
    const std::int64_t end = std::min((group + 1) * length - slice * kSlice, std::ssize(values));
    for (; i < end; ++i) values[i] = (values[i] - zero) * scale;
  }
}

}  // namespace tilemul::cpu::quantized
