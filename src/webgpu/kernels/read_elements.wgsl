// Reads a quad of the operand $x element by element: any type, strides and alignment.

fn $x_offsets(at: vec3u) -> vec4u {
  return offset_of(p.$x, at) + IOTA * p.$x.strides[$x_ALONG];
}

fn $x_words(offsets: vec4u) -> vec4u {
  return vec4u($x_load(offsets.x), $x_load(offsets.y), $x_load(offsets.z), $x_load(offsets.w));
}

fn $x_raw(at: vec3u) -> vec4u {
  let offsets = select(vec4u(), $x_offsets(at), inside(at, $x_ALONG));
#if IS_MISALIGNED
  // In two steps, since a shift by 32 is a shift by 0.
  let shifts = offsets % 4 * 8;
  return ($x_words(offsets) >> shifts) | (($x_words(offsets + size_of(p.$x.kind) - 1) << (31 - shifts)) << vec4u(1));
#else
  return $x_words(offsets);
#end
}

fn $x_bits(at: vec3u, raw: vec4u) -> vec4u {
  return select(vec4u(), raw >> ($x_offsets(at) % 4 * 8 * (1 - IS_MISALIGNED)), inside(at, $x_ALONG));
}

fn $x_widen(at: vec3u, raw: vec4u) -> vec4f {
  return widen(p.$x.kind, $x_bits(at, raw));
}
