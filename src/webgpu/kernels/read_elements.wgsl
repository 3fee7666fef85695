// Reads a quad of the operand $x element by element: any type, strides and alignment.

fn $x_words(offsets: vec4u) -> vec4u {
  return vec4u($x_load(offsets.x), $x_load(offsets.y), $x_load(offsets.z), $x_load(offsets.w));
}

fn $x_bits(at: vec3u) -> vec4u {
  let are_inside = inside(at, $x_ALONG);
  let offsets = select(vec4u(), offset_of(p.$x, at) + IOTA * p.$x.strides[$x_ALONG], are_inside);
  let shifts = offsets % 4 * 8;
  var bits = $x_words(offsets) >> shifts;
#if IS_MISALIGNED
  // In two steps, since a shift by 32 is a shift by 0.
  bits |= ($x_words(offsets + size_of(p.$x.kind) - 1) << (31 - shifts)) << vec4u(1);
#end
  return select(vec4u(), bits, are_inside);
}

fn $x_quad(at: vec3u) -> vec4f {
  return widen(p.$x.kind, $x_bits(at));
}
