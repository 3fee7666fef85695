#include "cpu/mx/convert.hpp"

#include <algorithm>
#include <atomic>

#include "core/buffer.hpp"
#include "core/integers.hpp"
#include "cpu/mx/tile.hpp"

namespace tilemul::cpu::mx {
namespace {

struct alignas(core::kCacheLine) TileValues {
  float* row(std::int64_t index) { return &values[index * kChunk]; }

  std::array<float, kPanel * kChunk> values;
};

void quantize(const Matrix& from, formats::mx::Rule rule, const InstructionSet& isa, Tile& tile) {
  TileValues values;
  isa.widen(from, tile.rows, tile.blocks * kBlock,
            {reinterpret_cast<std::byte*>(values.row(0)), kChunk * sizeof(float), kLine});
  for (std::int64_t r = 0; r < tile.rows; ++r) {
    isa.mx->quantize(values.row(r), tile.blocks, rule, tile.codes[r][0].data(),
                     tile.scales[r].data());
  }
}

void dequantize(Tile& tile, const InstructionSet& isa, const Matrix& to) {
  TileValues values;
  tile.reorder(Order::halves);
  for (std::int64_t r = 0; r < tile.rows; ++r) {
    isa.mx->dequantize(tile.codes[r][0].data(), tile.scales[r].data(), tile.blocks, values.row(r));
  }
  isa.finish({values.row(0), kChunk}, tile.rows, tile.blocks * kBlock,
             {.y = to, .bias = {}, .alpha = 1, .beta = 0, .activation = core::Activation::none});
}

void convert_tile(const core::Conversion& job, const InstructionSet& isa,
                  const core::Offsets& offsets, std::int64_t row, std::int64_t block) {
  Tile tile(job.n, job.k, row, block);
  if (const auto* floats = std::get_if<Matrix>(&job.from)) {
    quantize(floats->from(row, block * kBlock, offsets.b), job.rule, isa, tile);
  } else {
    tile.read(std::get<Weights>(job.from).shifted(offsets.b, offsets.scales));
  }
  if (const auto* floats = std::get_if<Matrix>(&job.to)) {
    dequantize(tile, isa, floats->from(row, block * kBlock, offsets.y));
  } else {
    tile.write(std::get<Weights>(job.to).shifted(offsets.y, offsets.bias));
  }
}

}  // namespace

void convert(const core::Conversion& job, const InstructionSet& isa, const Team& team,
             int threads) {
  // Shuffled scales mix up to 128 rows in a cache line, so one thread takes those together.
  constexpr std::int64_t kRows = 128;
  constexpr std::int64_t kBlocks = 16 * kChunkBlocks;
  constexpr std::int64_t kWorthAThread = 64 << 10;
  const std::int64_t blocks = job.k / kBlock;
  const std::int64_t along = core::ceil_div(blocks, kBlocks);
  const std::int64_t down = core::ceil_div(job.n, kRows);
  const std::int64_t pieces = job.batch.count() * down * along;
  const std::int64_t useful = std::min(job.batch.count() * job.n * job.k / kWorthAThread, pieces);
  std::atomic<std::int64_t> next = 0;
  team.run(static_cast<int>(std::clamp<std::int64_t>(useful, 1, threads)), [&](int /*worker*/) {
    for (std::int64_t index = next++; index < pieces; index = next++) {
      const std::int64_t first_block = index % along * kBlocks;
      const std::int64_t first_row = index / along % down * kRows;
      const core::Offsets offsets = job.batch.offsets(index / along / down);
      for (std::int64_t row = first_row; row < std::min(job.n, first_row + kRows); row += kPanel) {
        for (std::int64_t block = first_block; block < std::min(blocks, first_block + kBlocks);
             block += kChunkBlocks) {
          convert_tile(job, isa, offsets, row, block);
        }
      }
    }
  });
}

}  // namespace tilemul::cpu::mx
