// The bits of f32, f16 and bf16. WGSL has no bf16, has f16 only as an option, and may round to it
// either way, so Y is rounded with integers, as in formats/dtype.hpp.

const SIGN = 0x80000000u;
const INFINITY = 0x7F800000u;

fn size_of(kind: u32) -> u32 {
  return select(2u, 4u, kind == F32);
}

fn widen_pair(kind: u32, word: u32) -> vec2f {
  if (kind == F16) {
    return unpack2x16float(word);
  }
  return bitcast<vec2f>(vec2u(word << 16, word & 0xFFFF0000));
}

// Of a 16-bit type, the high half of each word is ignored. A branch here would make each quad's loads
// wait for those of the one before.
fn widen(kind: u32, bits: vec4u) -> vec4f {
  let halves = vec4f(unpack2x16float(bits.x).x, unpack2x16float(bits.y).x, unpack2x16float(bits.z).x,
                     unpack2x16float(bits.w).x);
  return bitcast<vec4f>(select(bits << vec4u(select(16u, 0u, kind == F32)), bitcast<vec4u>(halves), kind == F16));
}

// value >> dropped, to nearest, with ties to even.
fn shift_and_round(value: vec4u, dropped: vec4u) -> vec4u {
  return (value + (vec4u(1) << (dropped - 1)) - 1 + ((value >> dropped) & vec4u(1))) >> dropped;
}

fn narrow(kind: u32, bits: vec4u) -> vec4u {
  if (kind == F32) {
    return bits;
  }
  let size = bits & vec4u(~SIGN);
  var rounded = shift_and_round(size, vec4u(16));
  var nan = 0x7FC0u;
  if (kind == F16) {
    // A subnormal result keeps its leading one and loses more bits.
    let exponent = clamp(size >> vec4u(23), vec4u(101), vec4u(113));
    let is_normal = exponent == vec4u(113);
    let wide = select((size & vec4u(0x7FFFFF)) | vec4u(0x800000), size - (112u << 23), is_normal);
    rounded = min(shift_and_round(wide, 126 - exponent), vec4u(0x7C00));
    nan = 0x7E00u;
  }
  return select(rounded | ((bits & vec4u(SIGN)) >> vec4u(16)), vec4u(nan), size > vec4u(INFINITY));
}
