// Many rows. A workgroup owns ROWS x COLUMNS of Y and walks K in steps of 16, through workgroup
// memory. Each thread owns BLOCKS blocks of 4 x 4 sums, one below the other.
//
// Two threads may not write parts of one vector, so a quad is stored as it was loaded, along either
// axis. A thread takes four quads at a time, and transposing those only renames registers.

const ACROSS = COLUMNS / 4;
const DOWN = THREADS / ACROSS;
const a_GROUPS = ROWS / 4;
const b_GROUPS = ACROSS;
const a_AXIS = vec3u(1, 0, 0);
const b_AXIS = vec3u(0, 1, 0);

#each x a b
// Neighbouring threads read neighbouring groups of four lines. An odd pitch also spreads the stores
// over the banks.
const $x_PITCH = $x_GROUPS + 1;
var<workgroup> $x_tile: array<vec4f, DEPTH * $x_PITCH>;

// The line and the depth of a tile's quad, in the order of memory.
fn $x_spot(quad: u32) -> vec2u {
  return select(vec2u(quad % $x_GROUPS * 4, quad / $x_GROUPS), vec2u(quad / 4, quad % 4 * 4), $x_ALONG == K);
}

fn $x_place(corner: vec3u, k: u32, quad: u32) -> vec3u {
  let spot = $x_spot(quad);
  return (corner + spot.x) * $x_AXIS + vec3u(0, 0, k + spot.y);
}

fn $x_stage(quad: u32, values: vec4f) {
  let spot = $x_spot(quad);
  let of_block = select(spot.y, spot.x, $x_ALONG == K) % 4;
  $x_tile[(of_block * 4 + spot.y / 4) * $x_PITCH + spot.x / 4] = values;
}

fn $x_block(quarter: u32, group: u32) -> mat4x4f {
  let first = quarter * $x_PITCH + group;
  return mat4x4f($x_tile[first], $x_tile[first + 4 * $x_PITCH], $x_tile[first + 8 * $x_PITCH],
                 $x_tile[first + 12 * $x_PITCH]);
}
#end

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
  let depths = enter(group.z / p.parts, group.z % p.parts);
  let corner = vec3u(p.begin.xy + group.yx * vec2u(ROWS, COLUMNS), 0);
  let down = thread / ACROSS;
  let across = thread % ACROSS;
#unroll r BLOCKS
#each i 0 1 2 3
  var sums$r$i = vec4f();
#end
#end
#each x a b
#unroll i $x_LOADS
  var $x_next$i = $x_raw($x_place(corner, depths.x, thread + $i * THREADS));
#end
#end

  for (var k = depths.x; k < depths.y; k += DEPTH) {
    // The next step's loads are in flight during this step's arithmetic. That holds only if their words
    // stay untouched until then, and no inner loop lies between.
#each x a b
#unroll i $x_LOADS
    $x_stage(thread + $i * THREADS, $x_widen($x_place(corner, k, thread + $i * THREADS), $x_next$i));
    $x_next$i = $x_raw($x_place(corner, k + DEPTH, thread + $i * THREADS));
#end
#end
    workgroupBarrier();
#each quarter 0 1 2 3
    {
      var weights = b_block($quarter, across);
      if (b_ALONG == K) {
        weights = transpose(weights);
      }
#unroll r BLOCKS
      var rows$r = a_block($quarter, down + $r * DOWN);
      if (a_ALONG != K) {
        rows$r = transpose(rows$r);
      }
#each i 0 1 2 3
      sums$r$i = add_row(sums$r$i, rows$r[$i], weights);
#end
#end
    }
#end
    workgroupBarrier();
  }

  // An array that a loop indexes may live in memory, so the sums join one only now.
  var done: array<vec4f, 4 * BLOCKS>;
#unroll r BLOCKS
#each i 0 1 2 3
  done[4 * $r + $i] = sums$r$i;
#end
#end
  for (var i = 0u; i < 4 * BLOCKS; i++) {
    finish(corner + vec3u((down + i / 4 * DOWN) * 4 + i % 4, across * 4, 0), done[i]);
  }
}
