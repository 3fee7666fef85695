// Each group's scale and offset are first fitted freely. The largest of them set the block's two
// factors, and each group then takes the best of the multiples that lie round its own.
#include "formats/descriptors/q4_k.hpp"

#include <array>
#include <cmath>

#include "formats/encoding.hpp"

namespace tilemul::formats::q4_k {
namespace {

constexpr Format kFormat = Definition::kFormat;
constexpr int kGroup = kFormat.group;
constexpr float kMostMultiple = 63;

// Of four groups, with one in each lane. A weight is scale * q - drop, and no drop is negative.
struct Fit {
  Quad scale;
  Quad drop;
};

class Groups {
 public:
  explicit Groups(const float* values) {
    for (int i = 0; i < kGroup; ++i) {
      x_[i] = Quad{values[i], values[kGroup + i], values[2 * kGroup + i], values[3 * kGroup + i]};
    }
  }

  Quad code(Fit fit, int i) const {
    return nearest((x_[i] + fit.drop) * reciprocal_or_zero(fit.scale), kFormat.least, kFormat.most);
  }

  // Starts from ranges that clip the extremes by different amounts, since refining one finds only
  // the nearest minimum of the error.
  Fit best_fit() const {
    Quad lowest{};
    Quad highest = x_[0];
    for (const Quad x : x_) {
      lowest = x < lowest ? x : lowest;
      highest = x > highest ? x : highest;
    }
    const Quad step = (highest - lowest) / 15;
    Search search(*this, {step, -lowest});
    for (const float below : {-0.25F, 0.0F, 0.25F, 0.5F}) {
      for (const float above : {-0.25F, 0.0F, 0.25F, 0.5F, 0.8F}) {
        search.consider(refined({step * (1 - (below + above) / 15), -lowest - below * step}));
      }
    }
    search.consider(refined(search.best));
    return search.best;
  }

  Fit best_multiples(Fit free, float scale_factor, float drop_factor) const {
    const auto near = [&](float more_scale, float more_drop) {
      const Quad scale = free.scale * reciprocal_or_zero(scale_factor) + more_scale;
      const Quad drop = free.drop * reciprocal_or_zero(drop_factor) + more_drop;
      return Fit{scale_factor * nearest(scale, 0, kMostMultiple),
                 drop_factor * nearest(drop, 0, kMostMultiple)};
    };
    Search search(*this, near(0, 0));
    for (const float more_scale : {-1.0F, 0.0F, 1.0F}) {
      for (const float more_drop : {-1.0F, 0.0F, 1.0F})
        search.consider(near(more_scale, more_drop));
    }
    return search.best;
  }

 private:
  struct Search {
    Search(const Groups& of, Fit first) : groups(of), best(first), error(of.squared_error(first)) {}

    void consider(Fit other) {
      const Quad other_error = groups.squared_error(other);
      const auto better = (other_error < error) & (other.scale >= 0);
      best = {better ? other.scale : best.scale, better ? other.drop : best.drop};
      error = better ? other_error : error;
    }

    const Groups& groups;
    Fit best;
    Quad error;
  };

  Quad squared_error(Fit fit) const {
    Quad sum{};
    for (int i = 0; i < kGroup; ++i) {
      const Quad error = fit.scale * code(fit, i) - fit.drop - x_[i];
      sum += error * error;
    }
    return sum;
  }

  // The least-squares line through the codes that `fit` gives. Where those are all equal it is NaN,
  // which no search takes.
  Fit refined(Fit fit) const {
    Quad sum_q{};
    Quad sum_qq{};
    Quad sum_x{};
    Quad sum_qx{};
    for (int i = 0; i < kGroup; ++i) {
      const Quad q = code(fit, i);
      sum_q += q;
      sum_qq += q * q;
      sum_x += x_[i];
      sum_qx += q * x_[i];
    }
    const Quad scale = (kGroup * sum_qx - sum_q * sum_x) / (kGroup * sum_qq - sum_q * sum_q);
    const Quad drop = (scale * sum_q - sum_x) / kGroup;
    return {drop < 0 ? sum_qx / sum_qq : scale, drop < 0 ? Quad{} : drop};
  }

  std::array<Quad, kGroup> x_;
};

// A subnormal f16 is coarse, so rounding it down could leave the largest far out of reach.
float factor_for(Quad first, Quad second) {
  float largest = 0;
  for (int lane = 0; lane < 4; ++lane) largest = std::max({largest, first[lane], second[lane]});
  const float factor = rounded_to_f16(largest / kMostMultiple);
  return factor * (kMostMultiple + 0.5F) < largest ? factor + 0x1p-24F : factor;
}

void set_multiple(const BlockWriter& writer, int group, bool of_offset, int multiple) {
  const int own = kMultiples + (of_offset ? 4 : 0) + group % 4;
  if (group < 4) return writer.set_field({own, 8, 1}, 0, multiple);
  writer.set_field({own, 2, 1}, 3, multiple >> 4);
  writer.set_field({kMultiples + 4 + group, 4, 1}, of_offset ? 1 : 0, multiple);
}

}  // namespace

void Definition::encode(const float* values, std::byte* block) {
  const BlockWriter writer(kFormat, block);
  constexpr float kOutOfReach = 65504 * kMostMultiple * 16;
  if (!(std::abs(extreme_of(values, kFormat.block)) < kOutOfReach)) return;
  const std::array halves{Groups(values), Groups(values + kFormat.block / 2)};
  const std::array free{halves[0].best_fit(), halves[1].best_fit()};
  const float scale_factor = factor_for(free[0].scale, free[1].scale);
  const float drop_factor = factor_for(free[0].drop, free[1].drop);
  if (!std::isfinite(scale_factor + drop_factor)) return;

  writer.set_half(0, scale_factor);
  writer.set_half(2, drop_factor);
  for (int half = 0; half < 2; ++half) {
    const Fit fit = halves[half].best_multiples(free[half], scale_factor, drop_factor);
    const Quad scales = nearest(fit.scale * reciprocal_or_zero(scale_factor), 0, kMostMultiple);
    const Quad drops = nearest(fit.drop * reciprocal_or_zero(drop_factor), 0, kMostMultiple);
    for (int lane = 0; lane < 4; ++lane) {
      set_multiple(writer, 4 * half + lane, false, static_cast<int>(scales[lane]));
      set_multiple(writer, 4 * half + lane, true, static_cast<int>(drops[lane]));
    }
    for (int i = 0; i < kGroup; ++i) {
      const Quad q = halves[half].code(fit, i);
      for (int lane = 0; lane < 4; ++lane) {
        writer.set_field(kCodes, (4 * half + lane) * kGroup + i, static_cast<int>(q[lane]));
      }
    }
  }
}

}  // namespace tilemul::formats::q4_k
