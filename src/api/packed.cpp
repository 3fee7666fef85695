// The C ABI for packed weights.
#include "core/packed.hpp"

#include <algorithm>
#include <utility>

#include "api/boundary.hpp"
#include "core/buffer.hpp"
#include "core/call.hpp"
#include "core/overlap.hpp"

// NOLINTNEXTLINE(readability-identifier-naming): the C ABI names it.
struct tilemul_packed {
  tilemul::core::Packed weights;
};

namespace tilemul::api {
namespace {

core::Weights as_weights(const core::Packed& packed) {
  return {&packed.view(), {"packed"}};
}

// A checked call on unpacked weights, ready for its backend.
struct PackCall {
  PackCall(tilemul_context* context, const tilemul_view* b, const tilemul_pack_options* given)
      : backend(*required(context, "context").backend),
        options(read_options<tilemul_pack_options>(given, TILEMUL_PACK_OPTIONS_INIT)),
        resources(resources_of(*context, options.executor, options.stream)),
        weights(core::make_weights(backend.device(), b, options)) {}

  core::PackedLayout layout() const {
    core::PackedLayout layout = backend.packed_layout(
        weights.source->dtype, core::depth_of(weights.dims()), core::columns_of(weights.dims()));
    layout.grouping = weights.grouping;
    return layout;
  }
  std::int64_t data_size() const { return core::Packed::size_of(weights, layout()); }

  // With room to align the caller's memory.
  std::int64_t lent_size() const { return weights.empty ? 0 : data_size() + core::kCacheLine - 1; }

  tilemul_packed* pack(std::byte* memory, std::shared_ptr<void> owner) const {
    const core::Packed packed(weights, layout(), memory, std::move(owner));
    if (!weights.empty) backend.convert(core::Conversion(weights, as_weights(packed)), resources);
    return new tilemul_packed{packed};
  }

  void unpack(const core::Packed& packed) const {
    if (!weights.empty) backend.convert(core::Conversion(as_weights(packed), weights), resources);
  }

  void require_data() const {
    weights.for_each_array([](const core::Array& array) { array.require_data(); });
  }

  core::Backend& backend;
  tilemul_pack_options options;
  core::Resources resources;
  core::Weights weights;
};

void check_lent_memory(const PackCall& call, void* memory, std::size_t bytes) {
  const std::int64_t needed = call.lent_size();
  if (needed == 0) return;
  if (memory == nullptr) core::refuse("memory is NULL");
  if (bytes < static_cast<std::size_t>(needed)) {
    core::refuse("memory has ", static_cast<std::int64_t>(bytes), " bytes, but ",
                 describe(call.weights), " and needs ", needed);
  }
  const std::int64_t count = call.data_size();
  tilemul_view view{};
  view.data = core::align_to_line(memory);
  view.dtype = TILEMUL_E8M0;  // any type of one byte
  view.rank = 1;
  view.shape = &count;
  const core::Array lent(&view, "memory", core::Accepts::scales);
  call.weights.for_each_array([&](const core::Array& array) { require_disjoint(lent, array); });
}

void check_destination(const PackCall& call, const core::Packed& packed) {
  const core::Weights source = as_weights(packed);
  const core::Weights& destination = call.weights;
  source.require_device(call.backend.device());
  if (!std::ranges::equal(source.dims(), destination.dims())) {
    core::refuse(describe(source), ", but ", describe(destination), ", which its flags make ",
                 destination.dims());
  }
  if (source.source->dtype != destination.source->dtype) {
    core::refuse("packed is ", type_name(source), ", but b is ", type_name(destination));
  }
  destination.require_side_arrays_like(source);
  core::require_separate_output(destination, source);
}

}  // namespace
}  // namespace tilemul::api

using tilemul::api::guarded;
using tilemul::api::PackCall;
using tilemul::api::required;

tilemul_status tilemul_pack(tilemul_context* context, const tilemul_view* b,
                            const tilemul_pack_options* options, tilemul_packed** packed) {
  return guarded("pack", [&] {
    required(packed, "packed") = nullptr;
    const PackCall call(context, b, options);
    call.require_data();
    const std::shared_ptr<void> memory = call.backend.allocate(call.data_size());
    *packed = call.pack(static_cast<std::byte*>(memory.get()), memory);
  });
}

tilemul_status tilemul_packed_size(tilemul_context* context, const tilemul_view* b,
                                   const tilemul_pack_options* options, size_t* bytes) {
  return guarded("packed_size", [&] {
    required(bytes, "bytes") = static_cast<size_t>(PackCall(context, b, options).lent_size());
  });
}

tilemul_status tilemul_pack_into(tilemul_context* context, const tilemul_view* b,
                                 const tilemul_pack_options* options, void* memory, size_t bytes,
                                 tilemul_packed** packed) {
  return guarded("pack_into", [&] {
    required(packed, "packed") = nullptr;
    const PackCall call(context, b, options);
    call.require_data();
    tilemul::api::check_lent_memory(call, memory, bytes);
    *packed = call.pack(tilemul::core::align_to_line(memory), nullptr);
  });
}

tilemul_status tilemul_unpack(tilemul_context* context, const tilemul_packed* packed,
                              const tilemul_view* b, const tilemul_pack_options* options) {
  return guarded("unpack", [&] {
    const tilemul::core::Packed& source = required(packed, "packed").weights;
    const PackCall call(context, b, options);
    tilemul::api::check_destination(call, source);
    call.unpack(source);
  });
}

const tilemul_view* tilemul_packed_view(const tilemul_packed* packed) {
  return packed != nullptr ? &packed->weights.view() : nullptr;
}

size_t tilemul_packed_nbytes(const tilemul_packed* packed) {
  return packed != nullptr ? static_cast<size_t>(packed->weights.nbytes()) : 0;
}

tilemul_status tilemul_packed_select(const tilemul_packed* packed, int64_t index,
                                     tilemul_packed** part) {
  return guarded("packed_select", [&] {
    required(part, "part") = nullptr;
    *part = new tilemul_packed{required(packed, "packed").weights.select(index)};
  });
}

tilemul_status tilemul_packed_columns(const tilemul_packed* packed, int64_t begin, int64_t end,
                                      tilemul_packed** part) {
  return guarded("packed_columns", [&] {
    required(part, "part") = nullptr;
    *part = new tilemul_packed{required(packed, "packed").weights.columns(begin, end)};
  });
}

int64_t tilemul_packed_column_alignment(const tilemul_packed* packed) {
  return packed != nullptr ? packed->weights.column_alignment() : 0;
}

void tilemul_packed_destroy(tilemul_packed* packed) {
  delete packed;
}
