// Writes a quad of Y with one store. Quads are contiguous and aligned.

fn y_put(at: vec3u, values: vec4f) {
  if (all(at < end)) {
    let bits = narrow(y_KIND, bitcast<vec4u>(values));
#if y_IS_F32
    y_memory[offset_of(p.y, at) / 16] = bits;
#else
    y_memory[offset_of(p.y, at) / 8] = bits.xz | (bits.yw << vec2u(16));
#end
  }
}
