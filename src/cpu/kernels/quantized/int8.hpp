// The arithmetic on a rounded A, which direct and panel kernels share.
//
// A group is summed exactly, in integers. That sum times the weights' scale is rounded to f32, and
// one multiply-add by A's scale takes it to the running sum. Another then adds the weights' offset
// times the sum of A.
#pragma once

#include "cpu/kernels/quantized/decoder.hpp"

namespace tilemul::cpu::quantized::kernels {

// Each of a lane's two 16-bit sums takes half of a group.
constexpr bool overflows_16_bits(int group, int least, int most) {
  return group / 2 * 127 * (-least > most ? -least : most) > 32767;
}

// What is taken from q, and made up for by the offset, so that its sums fit 16 bits.
template <class Isa>
constexpr int centre_of(const formats::Format& format) {
  const bool helps = SumsIn16Bits<Isa> && format.has_offsets &&
                     overflows_16_bits(format.group, format.least, format.most);
  return helps ? (format.least + format.most + 1) / 2 : 0;
}

// Kinds that an instruction set need not tell apart become one.
template <class Isa>
constexpr Kind as_seen_by(Kind kind) {
  kind.is_wide = kind.is_wide && SumsIn16Bits<Isa>;
  kind.counts_in_scales = kind.counts_in_scales && Isa::kSumsAreInt32;
  kind.has_long_scales = kind.has_long_scales && Isa::kSumsAreInt32 && !MultipliesByLane<Isa>;
  return kind;
}

template <class Isa, class Definition>
constexpr Kind kind_of() {
  constexpr formats::Format kFormat = Definition::kFormat;
  constexpr int kCentre = centre_of<Isa>(kFormat);
  return as_seen_by<Isa>(
      {.group = kFormat.group,
       .has_offsets = kFormat.has_offsets,
       .is_wide = overflows_16_bits(kFormat.group, kFormat.least - kCentre, kFormat.most - kCentre),
       .counts_in_scales = Decoder<Definition>::kScalesArePowersOfTwo,
       .has_long_scales = kFormat.has_side_arrays()});
}

// How a group's integer sums become floats.
//
// Sums of 32 bits need no conversion. They start from the bits of a float whose last place is 1, so
// they count in its mantissa, and the multiply-add that scales them also takes that float away. If
// the scale is a power of two, they start from a float whose last place is the scale itself, and
// one subtraction does it all. A long scale, which may use all 24 bits, would round its product
// with that float, so there the sums are converted.
template <class Isa, Kind K>
struct Int8Sums {
  using Vec = typename Isa::Vec;
  using Bits = typename Isa::Bits;
  static constexpr float kCounter = 0x1.8p23F;  // with room for sums of either sign
  static constexpr std::uint32_t kBase =
      Isa::kSumsAreInt32 && !K.counts_in_scales && !K.has_long_scales ? 0x4B400000 : 0;
  // Whether neither side has a bias to cancel.
  static constexpr bool kIsSigned = MultipliesByLane<Isa> || K.is_wide;

  struct Scales {
    Vec scale;
    Vec of_counter;
  };

  // The product is exact, since a scale that is not long has at most 19 significant bits.
  TILEMUL_INLINE static Scales scales_from(Vec scale) { return {scale, scale * -kCounter}; }

  TILEMUL_INLINE static Bits start(Bits cancelling, Vec scale) {
    return K.counts_in_scales ? cancelling + reinterpret_cast<Bits>(scale) : cancelling;
  }

  TILEMUL_INLINE static Vec finish(Bits sums, const Scales& scales) {
    if constexpr (K.counts_in_scales) {
      return reinterpret_cast<Vec>(sums) - scales.scale;
    } else if constexpr (MultipliesByLane<Isa>) {  // whose multiply-add would need a copy first
      return (reinterpret_cast<Vec>(sums) - kCounter) * scales.scale;
    } else if constexpr (K.has_long_scales) {
      return __builtin_convertvector(reinterpret_cast<typename Isa::Ints>(sums), Vec) *
             scales.scale;
    } else if constexpr (Isa::kSumsAreInt32) {
      return Isa::fma(reinterpret_cast<Vec>(sums), scales.scale, scales.of_counter);
    } else {
      const auto whole =
          reinterpret_cast<typename Isa::Ints>(K.is_wide ? sums : Isa::widen_sums(sums));
      return __builtin_convertvector(whole, Vec) * scales.scale;
    }
  }
};

// Two products of full bytes fit 16 bits only if neither side has a bias. So wide weights meet the
// magnitudes of A, and are complemented where it is negative. That is one less than negating them,
// which could overflow, so the sums start from those magnitudes.
template <class Isa, Kind K>
inline constexpr Int8Form kFormOf{.groups = K.groups(),
                                  .has_sums = K.has_offsets,
                                  .has_signs = K.is_wide && !MultipliesByLane<Isa>};

// The sums of one slice of a tile. `Weights` has, for vector v:
//
//     bytes(v, step)                     and kIsUnsigned, which says which side has the bias
//     start(v, group, address in A)      what the sums start from
//     scales(v, group), offset(v, group)
//
// and kIsUnrolled, if the code of several slices follows without a loop.
template <class Isa, Kind K, int Rows, int Vectors, class Weights>
class Int8Slice {
 public:
  using Vec = typename Isa::Vec;

  TILEMUL_INLINE Int8Slice(const std::byte* a, std::int64_t a_stride, const Weights& weights)
      : w_(weights) {
    TILEMUL_UNROLL for (int r = 0; r < Rows; ++r) {
      a_[r] = a + r * a_stride;
      // Or the compiler works out every address in a long block beforehand, on the stack.
      if constexpr (Rows > 1 && Weights::kIsUnrolled) forget_loads_from<Isa>(a_[r]);
    }
  }

  TILEMUL_INLINE void add_to(Vec (&sums)[Rows][Vectors]) const {
    for_each_constant<K.groups()>([&](auto group) TILEMUL_LAMBDA {
      Bits dots[Rows][Vectors];
      if constexpr (MultipliesByLane<Isa>) {
        multiply_by_lane<group()>(dots);
      } else {
        multiply_by_broadcast(dots, group());
      }
      add_scaled(
          sums, Int8Form::kScale, [&](int v) TILEMUL_LAMBDA { return w_.scales(v, group()); },
          [&](int r, int v, auto scales)
              TILEMUL_LAMBDA { return Sums::finish(dots[r][v], scales); });
      if constexpr (K.has_offsets) {
        add_scaled(
            sums, kForm.sum(group()), [&](int v) TILEMUL_LAMBDA { return w_.offset(v, group()); },
            [](int, int, Vec offset) TILEMUL_LAMBDA { return offset; });
      }
    });
  }

 private:
  using Bits = typename Isa::Bits;
  using Bytes = typename Isa::Bytes;
  using Sums = Int8Sums<Isa, K>;
  static constexpr int kGroupSteps = K.group / 4;
  static constexpr Int8Form kForm = kFormOf<Isa, K>;

  TILEMUL_INLINE Bits start(int r, int v, int group) const {
    const std::byte* in_a = a_[r] + kForm.start(group);
    return kForm.has_signs ? broadcast_as<Isa, Bits>(in_a) : w_.start(v, group, in_a);
  }

  TILEMUL_INLINE void multiply_by_broadcast(Bits (&dots)[Rows][Vectors], int group) const {
    TILEMUL_UNROLL for (int turn = 0; turn < kGroupSteps; ++turn) {
      const int step = group * kGroupSteps + step_in_turn(turn, kGroupSteps);
      const auto word_of_a = [&](int r, std::int64_t offset) TILEMUL_LAMBDA {
        return broadcast_as<Isa, Bytes>(a_[r] + offset + 4 * step);
      };
      for_each_pair<Rows, Vectors>(
          [&](int r) TILEMUL_LAMBDA {
            return Step{word_of_a(r, 0), K.is_wide ? word_of_a(r, kForm.signs()) : Bytes{}};
          },
          [&](int v) TILEMUL_LAMBDA { return w_.bytes(v, step); },
          [&](int r, int v, Step x, Bytes w) TILEMUL_LAMBDA {
            dots[r][v] = multiply(turn == 0 ? start(r, v, group) : dots[r][v], x, w);
          });
    }
  }

  struct Step {
    Bytes bytes;
    Bytes signs;
  };

  TILEMUL_INLINE static Bits multiply(Bits sums, Step x, Bytes w) {
    if constexpr (K.is_wide) {
      auto result = reinterpret_cast<Vec>(
          sums + Isa::widen_sums(Isa::multiply_bytes(Bits{}, x.bytes, w ^ x.signs)));
      Isa::keep_in_register(result);  // or the compiler adds in a tree, and runs out of registers
      return reinterpret_cast<Bits>(result);
    } else {
      return Weights::kIsUnsigned ? Isa::multiply_bytes(sums, w, x.bytes)
                                  : Isa::multiply_bytes(sums, x.bytes, w);
    }
  }

  template <int Group>
  TILEMUL_INLINE void multiply_by_lane(Bits (&dots)[Rows][Vectors]) const {
    [[maybe_unused]] typename Isa::Dots partial[Rows][Vectors];
    TILEMUL_UNROLL for (int r = 0; r < Rows; ++r) {
      TILEMUL_UNROLL for (int v = 0; v < Vectors; ++v) {
        dots[r][v] = start(r, v, Group);
        if constexpr (!K.is_wide) partial[r][v] = Isa::start_dots(dots[r][v]);
      }
    }
    Bytes x[Rows];
    for_each_constant<kGroupSteps>([&](auto turn) TILEMUL_LAMBDA {
      constexpr int kStep = Group * kGroupSteps + turn();
      TILEMUL_UNROLL for (int r = 0; r < Rows; ++r) {
        if (kStep % 4 == 0) x[r] = load_as<Isa, Bytes>(a_[r] + 4 * kStep);
      }
      Bytes w[Vectors];
      TILEMUL_UNROLL for (int v = 0; v < Vectors; ++v) w[v] = w_.bytes(v, kStep);
      TILEMUL_UNROLL for (int r = 0; r < Rows; ++r) {
        TILEMUL_UNROLL for (int v = 0; v < Vectors; ++v) {
          if constexpr (K.is_wide) {
            dots[r][v] =
                Isa::multiply_wide(dots[r][v], w[v], Isa::template word_of<kStep % 4>(x[r]));
          } else {
            Isa::template multiply_step<kStep % 4, turn() == 0>(partial[r][v], w[v], x[r]);
          }
        }
      }
    });
    if constexpr (!K.is_wide) {
      TILEMUL_UNROLL for (int r = 0; r < Rows; ++r) {
        TILEMUL_UNROLL for (int v = 0; v < Vectors; ++v) {
          dots[r][v] = Isa::end_dots(partial[r][v], dots[r][v]);
        }
      }
    }
  }

  // Adds term(r, v, of_vector(v)) times the float at this offset in each row's slice.
  template <class OfVector, class Term>
  TILEMUL_INLINE void add_scaled(Vec (&sums)[Rows][Vectors], std::int64_t offset,
                                 const OfVector& of_vector, const Term& term) const {
    for_each_pair<Rows, Vectors>(
        [&](int r) TILEMUL_LAMBDA {
          float factor = 0;
          std::memcpy(&factor, a_[r] + offset, sizeof factor);
          return factor;
        },
        of_vector,
        [&](int r, int v, float factor, auto held) TILEMUL_LAMBDA {
          if constexpr (MultipliesByLane<Isa>) {
            Isa::fma_scalar(sums[r][v], term(r, v, held), factor);
          } else {
            sums[r][v] = Isa::fma(term(r, v, held), Isa::broadcast(factor), sums[r][v]);
          }
        });
  }

  const std::byte* a_[Rows];
  const Weights& w_;
};

// A group's factors, as the kernels on an int8 A want them from a decoder.
template <class Isa, class Definition>
struct Int8Factors {
  static constexpr Kind kKind = kind_of<Isa, Definition>();
  static constexpr int kCentre = centre_of<Isa>(Definition::kFormat);

  TILEMUL_INLINE static typename Isa::Vec scale(const auto& block, int group) {
    if constexpr (kKind.counts_in_scales) {
      return Decoder<Definition>::counting_scale(block);
    } else {
      return block.scale(group);
    }
  }

  TILEMUL_INLINE static typename Isa::Vec offset(const auto& block, int group) {
    if constexpr (kCentre == 0) return block.offset(group);
    return Isa::fma(block.scale(group), Isa::broadcast(kCentre), block.offset(group));
  }
};

}  // namespace tilemul::cpu::quantized::kernels
