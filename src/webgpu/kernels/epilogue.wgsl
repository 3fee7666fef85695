// From sums to Y. The partial sums of a split come this way too, with an alpha of 1.

fn finish(at: vec3u, sums: vec4f) {
  var y = p.alpha * sums;
#if HAS_bias
  y = fma(vec4f(p.beta), bias_quad(at), y);
#end
#if HAS_ACTIVATION
  y = activate(y);
#end
  y_put(at, y);
}
