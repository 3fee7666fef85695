#include "bench/operands/fill.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>
#include <numbers>
#include <vector>

#include "bench/operands/blocks.hpp"
#include "bench/operands/random_blocks.hpp"
#include "bench/system/parallel.hpp"

namespace tilemul::bench {
namespace {

// Even, because one random draw gives two elements, and a whole number of pages in every type.
constexpr std::int64_t kPieceElements = std::int64_t{1} << 16;

// Makes elements [first, first + values.size()) of `total`.
struct Piece {
  std::int64_t first;
  std::int64_t total;
  std::span<float> values;

  // Calls pair(u, v, out) for each two elements, with u and v uniform in [0, 1).
  template <class Pair>
  void draw_pairs(std::uint64_t seed, Pair pair) const {
    const std::uint64_t state = random_bits(seed, 0);
    const auto unit = [](std::uint64_t bits) {
      return static_cast<float>(static_cast<std::int32_t>(bits & 0xFFFFFF)) * 0x1p-24F;
    };
    for (std::size_t i = 0; i < values.size(); i += 2) {
      const std::uint64_t bits = random_bits(state, (static_cast<std::uint64_t>(first) + i) / 2);
      pair(unit(bits >> 40), unit(bits >> 8), &values[i]);
    }
  }

  template <class Formula>
  void compute(Formula formula) const {
    std::int64_t index = first;
    for (float& value : values) value = static_cast<float>(formula(index++));
  }

  void operator()(const Uniform& uniform) const {
    draw_pairs(uniform.seed,
               [scale = static_cast<float>(uniform.scale)](float u, float v, float* out) {
                 out[0] = scale * u;
                 out[1] = scale * v;
               });
  }

  // The Box-Muller transform.
  void operator()(const Normal& normal) const {
    draw_pairs(normal.seed,
               [scale = static_cast<float>(normal.scale)](float u, float v, float* out) {
                 const float radius = scale * std::sqrt(-2 * std::log(1 - u));
                 const float angle = 2 * std::numbers::pi_v<float> * v;
                 out[0] = radius * std::cos(angle);
                 out[1] = radius * std::sin(angle);
               });
  }

  void operator()(const Cycle& cycle) const {
    compute([&](std::int64_t i) {
      return cycle.values[static_cast<std::size_t>(i) % cycle.values.size()];
    });
  }

  void operator()(const Linspace& line) const {
    const auto steps = static_cast<double>(std::max<std::int64_t>(total - 1, 1));
    compute([&](std::int64_t i) {
      return std::lerp(line.start, line.end, static_cast<double>(i) / steps);
    });
  }

  void operator()(const Waves& waves) const {
    compute([&](std::int64_t i) {
      if (waves.nan_start >= 0 && i >= waves.nan_start && i - waves.nan_start < waves.nan_count) {
        return std::numeric_limits<double>::quiet_NaN();
      }
      const auto x = static_cast<double>(i);
      const double wave = std::sin(x * waves.sin_step) + std::cos(x * waves.cos_step);
      return waves.offset + waves.scale * wave / 2;
    });
  }
};

void store(Type type, std::span<const float> values, std::byte* target) {
#ifdef MADV_POPULATE_WRITE
  // One call in place of a fault for each page. If it fails, the faults happen.
  madvise(target, values.size() * static_cast<std::size_t>(size_of(type)), MADV_POPULATE_WRITE);
#endif
  if (type == Type::f32) {
    std::memcpy(target, values.data(), values.size_bytes());
    return;
  }
  for (const float value : values) {
    formats::store(type, target, value);
    target += size_of(type);
  }
}

// `values` are whole blocks, from element `first` on.
void quantize(const Input& input, std::int64_t first, std::span<float> values, std::byte* matrix) {
  for (float& value : values) {
    std::array<std::byte, sizeof value> narrow{};
    formats::store(input.type, narrow.data(), value);
    value = formats::load(input.type, narrow.data());
  }
  const BlockStorage storage = input.storage();
  for (std::int64_t block = first / kBlockSize; !values.empty(); ++block) {
    Mxfp4Block::quantize(values.first<kBlockSize>())
        .store(storage, matrix, block / storage.blocks_per_row(), block % storage.blocks_per_row());
    values = values.subspan(kBlockSize);
  }
}

void fill_with_blocks(const Input& input, std::byte* matrix, int threads) {
  const WeightFormat& format = *input.format;
  const RandomBlocks blocks(format, std::get<Normal>(input.fill));
  for_each_piece(input.elements() / format.block, kPieceElements / format.block, threads,
                 [&](std::int64_t first, std::int64_t count) {
                   for (std::int64_t index = first; index < first + count; ++index) {
                     blocks.make(index, matrix + index * format.block_bytes);
                   }
                 });
}

}  // namespace

void fill(const Input& input, std::span<std::byte> bytes, int threads) {
  if (input.is_random_blocks()) return fill_with_blocks(input, bytes.data(), threads);
  // Padding among the scales is NaN, so that it shows if it reaches a result.
  if (input.is_quantized()) std::fill(bytes.begin(), bytes.end(), std::byte{0xFF});
  // Gaps are filled too, so that a contender that ignores strides gets a wrong result.
  const std::int64_t total =
      input.is_quantized() ? input.elements() : input.bytes() / size_of(input.type);
  for_each_piece(total, kPieceElements, threads, [&](std::int64_t first, std::int64_t count) {
    thread_local std::vector<float> buffer;
    buffer.resize(static_cast<std::size_t>(count + count % 2));
    std::visit(Piece{first, total, buffer}, input.fill);
    const std::span values = std::span(buffer).first(static_cast<std::size_t>(count));
    if (input.is_quantized()) {
      quantize(input, first, values, bytes.data());
    } else {
      store(input.type, values, bytes.data() + first * size_of(input.type));
    }
  });
}

}  // namespace tilemul::bench
