// Up to 16 rows, where the time goes into reading B. Each weight is used by one thread, so it goes
// straight to registers, and only A passes through workgroup memory.
//
// A thread owns four columns and a slice of K: eight of each DEPTH. Neighbouring threads follow B's
// memory, whichever way that runs. At the end the slices are added up, in order.

const LANES = COLUMNS / 4;
const SLICES = THREADS / LANES;
const QUADS = DEPTH / 4;
const ROWS_AT_ONCE = min(ROWS, 4);
const PITCH = ROWS_AT_ONCE * LANES + 1;  // odd, so that the slices' sums start in different banks

// First a step of A, and at the end the slices' sums.
var<workgroup> held: array<vec4f, max(a_LOADS * THREADS, SLICES * PITCH)>;

#if !HAS_scales
fn b_pair(at: vec3u) -> mat2x4f {
  return mat2x4f(b_quad(at), b_quad(at + vec3u(0, 0, 4)));
}
#end

// Four columns at eight depths.
fn weights_at(at: vec3u) -> array<mat4x4f, 2> {
  var blocks: array<mat4x4f, 2>;
#if b_IS_ALONG_K
#each i 0 1 2 3
  let pair$i = b_pair(at + vec3u(0, $i, 0));
#end
#each h 0 1
  blocks[$h] = transpose(mat4x4f(pair0[$h], pair1[$h], pair2[$h], pair3[$h]));
#end
#else
#each h 0 1
#each i 0 1 2 3
  blocks[$h][$i] = b_quad(at + vec3u(0, 0, 4 * $h + $i));
#end
#end
#end
  return blocks;
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
  let depths = enter(group.z / p.parts, group.z % p.parts);
  let corner = p.begin.xy + group.yx * vec2u(ROWS, COLUMNS);
  let lane = select(thread % LANES, thread / SLICES, b_ALONG == K);
  let slice = select(thread / LANES, thread % SLICES, b_ALONG == K);
#unroll r ROWS
  var sums$r = vec4f();
#end

  for (var k = depths.x; k < depths.y; k += DEPTH) {
    // All of a step's loads start before any is used.
#unroll i a_LOADS
    let quad$i = thread + $i * THREADS;
    let place$i = vec3u(corner.x + quad$i / QUADS, 0, k + quad$i % QUADS * 4);
    let raw$i = a_raw(place$i);
#end
    let weights = weights_at(vec3u(0, corner.y + 4 * lane, k + 8 * slice));
    // The slices' first quads lie side by side, and then their second, so that no two share a bank.
#unroll i a_LOADS
    held[quad$i / QUADS * QUADS + quad$i % 2 * SLICES + quad$i % QUADS / 2] = a_widen(place$i, raw$i);
#end
    workgroupBarrier();
#each h 0 1
#unroll r ROWS
    sums$r = add_row(sums$r, held[$r * QUADS + $h * SLICES + slice], weights[$h]);
#end
#end
    workgroupBarrier();
  }

  // An array that a loop indexes may live in memory, so the sums join one only now.
  var done: array<vec4f, ROWS>;
#unroll r ROWS
  done[$r] = sums$r;
#end
  for (var row = 0u; row < ROWS && corner.x + row < p.end.x; row += ROWS_AT_ONCE) {
    for (var i = 0u; i < ROWS_AT_ONCE; i++) {
      held[slice * PITCH + i * LANES + lane] = done[row + i];
    }
    workgroupBarrier();
    if (thread < ROWS_AT_ONCE * LANES) {
      var total = held[thread];
      for (var i = 1u; i < SLICES; i++) {
        total += held[i * PITCH + thread];
      }
      finish(vec3u(corner + vec2u(row + thread / LANES, thread % LANES * 4), 0), total);
    }
    workgroupBarrier();
  }
}
