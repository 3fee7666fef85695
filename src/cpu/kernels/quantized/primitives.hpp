// What the kernels for quantised weights expect of an instruction set, beyond simd.hpp, and helpers
// that they share.
#pragma once

#include <concepts>

#include "cpu/kernels/simd.hpp"
#include "cpu/quantized/kernel.hpp"

namespace tilemul::cpu::quantized::kernels {

using cpu::kernels::broadcast_from;
using cpu::kernels::for_each_constant;
using cpu::kernels::load_floats;
using cpu::kernels::MultipliesByLane;
using cpu::kernels::store_floats;

struct TileSize {
  int rows;
  int panels;
};

// What each of 16 codes stands for.
using ByteTable = std::int8_t __attribute__((vector_size(16)));

// Ints and Bytes are GNU vectors of int32 and int8, as wide as Vec.
template <class Isa>
concept DecodesWeights = requires(const std::byte* address, typename Isa::Vec floats,
                                  typename Isa::Bits bits, typename Isa::Bits (&words)[4],
                                  typename Isa::Ints ints, typename Isa::Bytes bytes) {
  // words[j] becomes word j of kLanes rows of 16 bytes, which lie a stride apart.
  Isa::load_words_transposed(address, 16, words);
  // kLanes bytes, one in each lane. narrow_to_bytes() is the reverse, for four vectors or a slice.
  { Isa::load_widened_bytes(address) } -> std::same_as<typename Isa::Bits>;
  // Each lane holds an f16, and zeros above it.
  { Isa::widen_halves(bits) } -> std::same_as<typename Isa::Vec>;
  // For each byte, which is under 16, that entry.
  { Isa::look_up(ByteTable{}, bits) } -> std::same_as<typename Isa::Bytes>;
  // Signed byte i of each lane, times 2^24: it becomes a float fastest from the top of its lane.
  { Isa::byte_to_float(bytes, 0) } -> std::same_as<typename Isa::Vec>;
  // It stays where it is written, and keeps the sum in its register.
  Isa::fma_in_place(floats, floats, floats);
  Isa::min(ints, ints);
  Isa::max(ints, ints);

  // Entry i is the width in panels of the direct tile with i + 1 rows.
  Isa::kF32DirectPanels[0];
  { Isa::kF32PanelTile } -> std::convertible_to<TileSize>;
  Isa::kHeldSums;            // how many running sums a direct kernel keeps in registers
  Isa::kHasTimeForRequests;  // whether such a kernel can afford to prefetch every line
};

// Such a set sums products of bytes in 16 bits, with two sums in a lane, which may wrap on the way.
// If it multiplies by lane, it has a slower multiply_wide() into 32 bits, for weights that need it.
template <class Isa>
concept SumsIn16Bits =
    !Isa::kSumsAreInt32 || requires(typename Isa::Bits sums, typename Isa::Bytes bytes) {
  Isa::multiply_wide(sums, bytes, Isa::template word_of<0>(bytes));
};

// multiply_bytes() adds to each lane its four products of unsigned by signed bytes. Unless
// kSumsAreInt32, widen_sums() then adds the lane's two halves.
template <class Isa>
concept MultipliesByBroadcast = Isa::kSumsAreInt32 || requires(typename Isa::Bits sums) {
  { Isa::widen_sums(sums) } -> std::same_as<typename Isa::Bits>;
};

// Here both sides are signed, and one load of A serves four steps.
template <class Isa>
concept MultipliesBytesByLane = requires(typename Isa::Bits start, typename Isa::Dots dots,
                                         typename Isa::Bytes bytes, typename Isa::Vec floats) {
  { Isa::start_dots(start) } -> std::same_as<typename Isa::Dots>;
  // The weights by the four bytes in a lane of A. The flag marks the first step of a sum.
  Isa::template multiply_step<0, true>(dots, bytes, bytes);
  { Isa::end_dots(dots, start) } -> std::same_as<typename Isa::Bits>;  // the start included
  Isa::fma_scalar(floats, floats, 1.0F);
};

template <class Isa>
concept MultipliesBytes = DecodesWeights<Isa> &&
    (MultipliesByLane<Isa> ? MultipliesBytesByLane<Isa>
                           : MultipliesByBroadcast<Isa>)&&requires(typename Isa::Bits sums,
                                                                   typename Isa::Bytes bytes) {
  Isa::multiply_bytes(sums, bytes, bytes);
  Isa::kInt8DirectPanels[0];
  { Isa::kInt8PanelTile } -> std::convertible_to<TileSize>;
};

// It adds 2 x 8 bytes times 8 x 2 to a square of sums. The zips interleave two vectors in place.
template <class Isa>
concept MultipliesMatrices = requires(typename Isa::Bits sums, typename Isa::Bytes bytes) {
  Isa::multiply_matrices(sums, bytes, bytes);
  Isa::zip_words(bytes, bytes);
  Isa::zip_halves(bytes, bytes);
};

// For a kernel that never sees where its weights came from.
constexpr BySource<void (*)(Strip&)> on_decoded(void (*run)(Strip&)) {
  return {run, run, run};
}

template <class Isa>
inline constexpr int kPerPanel = kPanel / Isa::kLanes;

inline constexpr float kOfTopByte = 0x1p24F;  // see byte_to_float()

template <class Isa, class Vector>
TILEMUL_INLINE Vector load_as(const void* from) {
  return reinterpret_cast<Vector>(
      Isa::template load<Type::f32>(static_cast<const std::byte*>(from)));
}

template <class Isa, class Vector>
TILEMUL_INLINE void store_as(void* to, Vector value) {
  Isa::template store<Type::f32>(static_cast<std::byte*>(to),
                                 reinterpret_cast<typename Isa::Vec>(value));
}

template <class Isa, class Vector>
TILEMUL_INLINE Vector broadcast_as(const void* from) {
  return reinterpret_cast<Vector>(broadcast_from<Isa>(static_cast<const std::byte*>(from)));
}

template <class Isa, class Vector, int Rows>
TILEMUL_INLINE void load_rows(Vector (&to)[Rows], const std::byte* a, std::int64_t stride) {
  TILEMUL_UNROLL for (int r = 0; r < Rows; ++r) to[r] = load_as<Isa, Vector>(a + r * stride);
}

template <class Isa>
TILEMUL_INLINE typename Isa::Bits high_nibbles_of(typename Isa::Bits bytes) {
  if constexpr (requires { Isa::high_nibbles(bytes); }) {
    return Isa::high_nibbles(bytes);
  } else {
    return bytes >> 4 & 0x0F0F0F0FU;
  }
}

// It wraps.
template <class Isa, class Vector>
TILEMUL_INLINE typename Isa::Bytes add_to_bytes(Vector bytes, int addend) {
  using Unsigned [[gnu::vector_size(sizeof(Vector))]] = std::uint8_t;
  return reinterpret_cast<typename Isa::Bytes>(reinterpret_cast<Unsigned>(bytes) +
                                               static_cast<std::uint8_t>(addend));
}

// What is loaded after this is loaded again. Otherwise the compiler keeps it on the stack, or
// copies it between registers, which takes a turn of the units that multiply.
template <class Isa>
TILEMUL_INLINE void forget_loads_from(const std::byte*& address) {
  asm volatile("" : "+r"(address));
}

// For kernels that wait for memory. A set without kHasTimeForRequests ignores `stops_at_l2`.
template <class Isa, int Streams>
TILEMUL_INLINE void prefetch_streams(std::uintptr_t address, std::int64_t stride,
                                     std::int64_t bytes, bool stops_at_l2) {
  const auto request = [&](auto fetch) TILEMUL_LAMBDA {
    TILEMUL_UNROLL for (int stream = 0; stream < Streams; ++stream) {
      TILEMUL_UNROLL for (std::int64_t i = 0; i < bytes; i += kLine)
          fetch(address + stream * stride + i);
    }
  };
  if (Isa::kHasTimeForRequests && stops_at_l2) {
    request([](std::uintptr_t line) TILEMUL_LAMBDA { Prefetcher::fetch<Prefetcher::l2>(line); });
  } else {
    request([](std::uintptr_t line) TILEMUL_LAMBDA { Prefetcher::fetch(line); });
  }
}

// Spreads the requests for the runs of a tile's panels over some turns, with `Each` for a panel in
// a turn. They would stall a kernel if they came in one burst.
template <class Isa, int Panels, int Each>
class SpreadRequests {
 public:
  TILEMUL_INLINE SpreadRequests(const Ahead& ahead, std::int64_t panel, std::int64_t turns)
      : next_(ahead.address + panel * ahead.panel_stride),
        panel_stride_(ahead.panel_stride),
        step_(static_cast<std::uint32_t>(ahead.bytes) / static_cast<std::uint32_t>(turns * Each) +
              1) {}

  TILEMUL_INLINE void make() {
    TILEMUL_UNROLL for (int i = 0; i < Each; ++i, next_ += step_) {
      TILEMUL_UNROLL for (int panel = 0; panel < Panels; ++panel)
          Prefetcher::fetch(next_ + panel * panel_stride_);
    }
  }

 private:
  std::uintptr_t next_;
  std::int64_t panel_stride_;
  std::uintptr_t step_;
};

// The running sums of a tile, taken from the strip's and put back.
template <class Isa, int Rows, int Vectors>
struct TileSums {
  TILEMUL_INLINE TileSums(const Strip& strip, std::int64_t row, std::int64_t column)
      : home(strip.sums + row * strip.sums_stride + column), stride(strip.sums_stride) {
    TILEMUL_UNROLL for (int r = 0; r < Rows; ++r) {
      TILEMUL_UNROLL for (int v = 0; v < Vectors; ++v) {
        values[r][v] = load_floats<Isa>(home + r * stride + v * Isa::kLanes);
      }
    }
  }

  // For tiles that need every register for the sums of a slice.
  TILEMUL_INLINE void keep_in_memory() { asm volatile("" : "+m"(values)); }

  TILEMUL_INLINE void store() const {
    TILEMUL_UNROLL for (int r = 0; r < Rows; ++r) {
      TILEMUL_UNROLL for (int v = 0; v < Vectors; ++v) {
        store_floats<Isa>(home + r * stride + v * Isa::kLanes, values[r][v]);
      }
    }
  }

  float* home;
  std::int64_t stride;
  typename Isa::Vec values[Rows][Vectors];
};

// Calls body(r, v, of_row(r), of_vector(v)) for all of a tile. The shorter side waits in registers
// while the longer passes through one more.
template <int Rows, int Vectors, class OfRow, class OfVector, class Body>
TILEMUL_INLINE void for_each_pair(const OfRow& of_row, const OfVector& of_vector,
                                  const Body& body) {
  if constexpr (Vectors <= Rows) {
    decltype(of_vector(0)) held[Vectors];
    TILEMUL_UNROLL for (int v = 0; v < Vectors; ++v) held[v] = of_vector(v);
    TILEMUL_UNROLL for (int r = 0; r < Rows; ++r) {
      const auto passing = of_row(r);
      TILEMUL_UNROLL for (int v = 0; v < Vectors; ++v) body(r, v, passing, held[v]);
    }
  } else {
    for_each_pair<Vectors, Rows>(
        of_vector, of_row, [&](int v, int r, auto w, auto x) TILEMUL_LAMBDA { body(r, v, x, w); });
  }
}

// One step of an outer product: the floats at address_of(r) times weights_of(v).
template <class Isa, int Rows, int Vectors, class AddressOf, class WeightsOf>
TILEMUL_INLINE void multiply_outer(typename Isa::Vec (&dots)[Rows][Vectors], bool first,
                                   const AddressOf& address_of, const WeightsOf& weights_of) {
  using Vec = typename Isa::Vec;
  for_each_pair<Rows, Vectors>(
      [&](int r) TILEMUL_LAMBDA { return broadcast_from<Isa>(address_of(r)); }, weights_of,
      [&](int r, int v, Vec x, Vec w) TILEMUL_LAMBDA {
        if (first) {
          dots[r][v] = x * w;
          Isa::keep_in_register(dots[r][v]);
        } else {
          Isa::fma_in_place(dots[r][v], x, w);
        }
      });
}

}  // namespace tilemul::cpu::quantized::kernels
