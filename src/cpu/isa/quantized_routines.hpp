// Collects what each format's own objects hold for an instruction set.
#pragma once

#include "cpu/isa/tables.hpp"
#include "formats/list.hpp"

namespace tilemul::cpu {

// routines_of(definition) gives one format's. There is one result for each place that calls this.
template <class RoutinesOf>
const quantized::Routines* collect(const quantized::F32Routines& f32,
                                   const quantized::Int8Routines& int8, RoutinesOf routines_of) {
  static const auto all =
      formats::for_all_formats([&](auto definition, int /*index*/) -> quantized::FormatRoutines {
        return routines_of(definition);
      });
  static const quantized::Routines routines{&f32, &int8, all};
  return &routines;
}

}  // namespace tilemul::cpu
