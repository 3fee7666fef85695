// The activations, with the polynomials of cpu/kernels/activations.hpp. A compiler may assume that no
// float is NaN or infinite, and some make NaN of tanh(100). So arguments are clamped, and special
// values are told by their bits.

const RELU = 1u;
const GELU = 2u;
const GELU_TANH = 3u;
const SILU = 4u;
const SIGMOID = 5u;

// By then every gate is 0 or 1.
const SATURATED = 120.0;

fn sigmoid(x: vec4f) -> vec4f {
  let e = exp(-min(abs(x), vec4f(SATURATED)));
  return select(vec4f(1), e, x < vec4f()) / (1 + e);
}

// The normal tail is t * P(t) * exp(-x^2 / 2), with t = 1 / (1 + |x| * 5/16).
fn normal_distribution(x: vec4f) -> vec4f {
  let t = 1 / (1 + abs(x) * 0.3125);
  var series = vec4f(-0.0192171814);
#each c 0.0924720269 -0.153516235 0.0775017092 -0.00518280135 0.0569413417 0.0896126835 0.111984013 0.124738483 0.124665955
  series = fma(series, t, vec4f($c));
#end
  let tail = t * series * exp(max(x * x * -0.5, vec4f(-SATURATED)));
  return select(1 - tail, tail, x < vec4f());
}

fn bounded_tanh(x: vec4f) -> vec4f {
  var series = vec4f(-0.00609693978);
#each c 0.0209973564 -0.0538509533 0.133327701 -0.333333289
  series = fma(series, x * x, vec4f($c));
#end
  let e = exp(-2 * min(abs(x), vec4f(10)));
  return select(sign(x) * (1 - e) / (1 + e), fma(x * x * x, series, x), abs(x) < vec4f(0.625));
}

fn activate(x: vec4f) -> vec4f {
  let bits = bitcast<vec4u>(x);
  let size = bits & vec4u(~SIGN);
  var is_nan = size > vec4u(INFINITY);
  let near = bitcast<vec4f>(min(size, vec4u(bitcast<u32>(f32(SATURATED)))) | (bits & vec4u(SIGN)));
  var y: vec4f;
  if (p.activation == RELU) {
    y = bitcast<vec4f>(select(vec4u(), bits, bits == size));
  } else if (p.activation == SIGMOID) {
    y = sigmoid(near);
  } else if (p.activation <= SILU) {
    var gate: vec4f;
    if (p.activation == GELU) {
      gate = normal_distribution(near);
    } else {
      gate = sigmoid(near * select(vec4f(1), 1.59576912 + 0.0713548163 * near * near, p.activation == GELU_TANH));
    }
    y = select(near * gate, x, near == vec4f(SATURATED));
    // Minus infinity times a gate of 0.
    is_nan |= bits == vec4u(SIGN | INFINITY);
  } else {
    y = bounded_tanh(near);
  }
  return bitcast<vec4f>(select(bitcast<vec4u>(y), vec4u(0x7FC00000), is_nan));
}
