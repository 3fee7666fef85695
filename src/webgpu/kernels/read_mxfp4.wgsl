// Reads B as MXFP4, eight weights at a time.

fn b_word(offset: u32) -> u32 {
#if b_IS_VECTOR
  return b_load(offset);
#else
  let shift = offset % 4 * 8;
  return (b_load(offset) >> shift) | ((b_load(offset + 3) << (31 - shift)) << 1);
#end
}

// The first is in the lowest bits.
fn b_codes(at: vec3u) -> u32 {
  // What is outside loads the first block of the binding.
  let block = select(0, block_offset(p.b, at), all(at < end));
  let k = at.z % BLOCK;
  if (b_IS_VECTOR == 1 || p.b.kind != IN_HALVES) {
    return b_word(block + k / 2);
  }
  let bytes = vec2u(b_word(block + k % 16), b_word(block + k % 16 + 4));
  var codes = (bytes >> vec2u(k / 16 * 4)) & vec2u(0x0F0F0F0F);
  codes = (codes | (codes >> vec2u(4))) & vec2u(0x00FF00FF);
  codes = (codes | (codes >> vec2u(8))) & vec2u(0xFFFF);
  return codes.x | (codes.y << 16);
}

// The codes, and the word that has their scale.
fn b_raw(at: vec3u) -> vec2u {
  return vec2u(b_codes(vec3u(at.xy, at.z / 8 * 8)), scales_load(select(0, block_offset(p.scales, at), all(at < end))));
}

fn b_scale(at: vec3u, raw: vec2u) -> u32 {
  return (raw.y >> (block_offset(p.scales, at) % 4 * 8)) & 0xFF;
}

// A code's three low bits, added to those of 0.5, are the f16 of its value. The exceptions are 0, which
// gets no 0.5, and 1, which is 0.5 itself. The codes i and i + 4 are half a word apart, as a pair of
// f16 is, so they are decoded together.
fn decode(codes: u32) -> mat2x4f {
  let from_two = ((codes >> 1) | (codes >> 2)) & 0x11111111;
  let from_one = from_two | (codes & 0x11111111);
  let shifts = IOTA * 4;
  let sizes = (vec4u(codes & (0x66666666 | from_two)) >> shifts) & vec4u(0x70007);
  let halves = ((vec4u(from_one) >> shifts) & vec4u(0x10001)) * 0x3800 + sizes * 0x200;
  let pairs = halves | ((vec4u(codes) << (12 - shifts)) & vec4u(0x80008000));
  return transpose(mat4x2f(unpack2x16float(pairs.x), unpack2x16float(pairs.y),
                           unpack2x16float(pairs.z), unpack2x16float(pairs.w)));
}

fn b_widen_pair(at: vec3u, raw: vec2u) -> mat2x4f {
  let scale = b_scale(at, raw);
  // The lowest scale is subnormal and the highest is NaN, and one bit makes each of them.
  let factor = (scale << 23) | select(0u, 0x400000u, scale == 0 || scale == NAN_SCALE);
  return decode(raw.x) * bitcast<f32>(select(0, factor, all(at < end)));
}

fn b_pair(at: vec3u) -> mat2x4f {
  return b_widen_pair(at, b_raw(at));
}

fn b_widen(at: vec3u, raw: vec2u) -> vec4f {
  let pair = b_widen_pair(at, raw);
  return select(pair[0], pair[1], at.z % 8 == 4);
}
