#include "cpu/quantized/convert.hpp"

#include <algorithm>

#include "core/buffer.hpp"
#include "core/integers.hpp"
#include "cpu/quantized/tile.hpp"
#include "cpu/sharing.hpp"

namespace tilemul::cpu::quantized {
namespace {

template <class Element, std::size_t Count>
struct alignas(core::kCacheLine) Lines : std::array<Element, Count> {
  std::byte* bytes() { return reinterpret_cast<std::byte*>(this->data()); }
};

class Converter {
 public:
  Converter(const core::Conversion& job, const InstructionSet& isa)
      : job_(job),
        isa_(isa),
        format_(*job.format()),
        own_(isa.quantized->formats[format_.index].f32) {}

  void convert_tile(const core::Offsets& offsets, std::int64_t row, std::int64_t slice) const {
    Tile tile(format_, job_.n, job_.k, row, slice);
    Weights source{};
    if (const auto* floats = std::get_if<Matrix>(&job_.from)) {
      quantize(floats->from(row, slice * kSlice, offsets.b), tile);
    } else {
      source = std::get<Weights>(job_.from).shifted(offsets.b, offsets.scales, offsets.modifiers);
      tile.read(source);
    }
    if (const auto* floats = std::get_if<Matrix>(&job_.to)) {
      dequantize(tile, floats->from(row, slice * kSlice, offsets.y));
    } else {
      tile.write(std::get<Weights>(job_.to).shifted(offsets.y, offsets.bias, offsets.a), own_);
    }
  }

 private:
  using Values = Lines<float, kPanel * kChunk>;

  void widen(const Matrix& from, const Tile& tile, Values& to) const {
    isa_.widen(from, tile.rows(), tile.slices() * kSlice,
               {to.bytes(), kChunk * sizeof(float), kLine});
  }

  void quantize(const Matrix& from, Tile& tile) const {
    Values values;
    widen(from, tile, values);
    for (std::int64_t r = 0; r < tile.rows(); ++r) {
      const float* row = &values[r * kChunk];
      if (own_.quantize != nullptr) {
        own_.quantize(row, tile.blocks(), job_.rule, tile.block(r));
        continue;
      }
      for (std::int64_t b = 0; b < tile.blocks(); ++b)
        format_.encode(row + b * format_.block, tile.block(r, b));
    }
  }

  void dequantize(Tile& tile, const Matrix& to) const {
    Values values;
    if (own_.dequantize != nullptr) {
      for (std::int64_t r = 0; r < tile.rows(); ++r) {
        own_.dequantize(tile.block(r), tile.blocks(), &values[r * kChunk]);
      }
    } else if (format_.has_side_arrays()) {
      std::array<double, kChunk> exact{};
      for (std::int64_t r = 0; r < tile.rows(); ++r) {
        tile.decode(r, exact.data());
        std::ranges::transform(exact, &values[r * kChunk],
                               [](double x) { return static_cast<float>(x); });
      }
    } else {
      // As a product would see them.
      Lines<std::byte, kChunkSlices * kByteSliceLines * kLine> bytes;
      Values panel;
      own_.decode[static_cast<int>(Source::blocks)](tile.as_panel(), 1, tile.slices(),
                                                    bytes.bytes());
      const Folder& folder = isa_.quantized->f32->folders[static_cast<int>(folding_of(format_))];
      folder.fold({bytes.bytes()}, 1, tile.slices(), panel.bytes());
      widen({panel.bytes(), Type::f32, sizeof(float), kLine}, tile, values);
    }
    isa_.finish({values.data(), kChunk}, tile.rows(), tile.slices() * kSlice,
                {.y = to, .bias = {}, .alpha = 1, .beta = 0, .activation = core::Activation::none});
  }

  const core::Conversion& job_;
  const InstructionSet& isa_;
  const formats::Descriptor& format_;
  const F32Decoding& own_;
};

}  // namespace

void convert(const core::Conversion& job, const InstructionSet& isa, const Team& team, int threads,
             std::byte* queue_memory) {
  // Shuffled scales mix up to 128 rows in a cache line, so one thread takes those together.
  constexpr std::int64_t kRows = 128;
  constexpr std::int64_t kSlices = 16 * kChunkSlices;
  const Converter converter(job, isa);
  const std::int64_t slices = job.k / kSlice;
  const std::int64_t along = core::ceil_div(slices, kSlices);
  const std::int64_t down = core::ceil_div(job.n, kRows);
  const std::int64_t pieces = job.batch.count() * down * along;
  const auto weights = static_cast<double>(job.batch.count() * job.n * job.k);
  const int workers =
      workers_for(weights * kCyclesPerCopiedWeight, std::min<std::int64_t>(pieces, threads));
  team.share(pieces, workers, queue_memory, [&](std::int64_t index) {
    const std::int64_t first_slice = index % along * kSlices;
    const std::int64_t first_row = index / along % down * kRows;
    const core::Offsets offsets = job.batch.offsets(index / along / down);
    for (std::int64_t row = first_row; row < std::min(job.n, first_row + kRows); row += kPanel) {
      for (std::int64_t slice = first_slice; slice < std::min(slices, first_slice + kSlices);
           slice += kChunkSlices) {
        converter.convert_tile(offsets, row, slice);
      }
    }
  });
}

}  // namespace tilemul::cpu::quantized
