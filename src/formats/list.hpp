// The formats of quantised weights. Everything that serves them all walks this list.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <tuple>
#include <utility>

#include "formats/descriptors/fp8.hpp"
#include "formats/descriptors/int4.hpp"
#include "formats/descriptors/int8.hpp"
#include "formats/descriptors/iq4_nl.hpp"
#include "formats/descriptors/iq4_xs.hpp"
#include "formats/descriptors/mxfp4.hpp"
#include "formats/descriptors/nvfp4.hpp"
#include "formats/descriptors/q2_k.hpp"
#include "formats/descriptors/q3_k.hpp"
#include "formats/descriptors/q4_0.hpp"
#include "formats/descriptors/q4_1.hpp"
#include "formats/descriptors/q4_k.hpp"
#include "formats/descriptors/q5_0.hpp"
#include "formats/descriptors/q5_1.hpp"
#include "formats/descriptors/q5_k.hpp"
#include "formats/descriptors/q6_k.hpp"
#include "formats/descriptors/q8_0.hpp"

namespace tilemul::formats {

// A format's variants are neighbours, with the quickest first. The build reads the names here too.
using Definitions =
    std::tuple<mxfp4::Definition, q8_0::Definition, q4_0::Definition, q4_1::Definition,
               q5_0::Definition, q5_1::Definition, q2_k::Definition, q3_k::Definition,
               q4_k::Definition, q5_k::Definition, q6_k::Definition, iq4_nl::Definition,
               iq4_xs::Definition, int4::Definition, int4::WithZeros, int4::InShortGroups,
               int8::Definition, int8::WithZeros, int8::InShortGroups, fp8::Definition,
               nvfp4::Definition>;

// An array of make(definition, index), with an entry for each format.
template <class Make>
constexpr auto for_all_formats(const Make& make) {
  const auto all = [&]<std::size_t... I>(std::index_sequence<I...> /*indexes*/) {
    return std::array{make(std::tuple_element_t<I, Definitions>{}, int{I})...};
  };
  return all(std::make_index_sequence<std::tuple_size_v<Definitions>>{});
}

template <class Definition>
void decode_block(const std::byte* block, double* values) {
  for (int i = 0; i < Definition::kFormat.block; ++i) values[i] = Definition::value({block}, i);
}

// It leaves out the encoder, which needs the library's objects.
template <class Definition>
constexpr Descriptor describe(int index) {
  constexpr auto kTypes = for_all_formats([](auto other, int) { return other.kFormat.dtype; });
  const auto first = std::ranges::find(kTypes, Definition::kFormat.dtype) - kTypes.begin();
  return {Definition::kFormat, index, index - static_cast<int>(first), decode_block<Definition>,
          nullptr};
}

inline constexpr auto kFormats = for_all_formats([]<class Definition>(Definition, int index) {
  Descriptor descriptor = describe<Definition>(index);
  if constexpr (requires { &Definition::encode; }) descriptor.encode = Definition::encode;
  return descriptor;
});

}  // namespace tilemul::formats
