// Each case's speed against its arithmetic per byte. Memory limits those on the left, and arithmetic
// those on the right, so a cliff is a point that lies under its neighbours.
/** @import { Result } from "./run.js" */

const [WIDTH, HEIGHT] = [1000, 340];
const [LEFT, RIGHT, TOP, BOTTOM] = [60, WIDTH - 20, 24, HEIGHT - 42];

/** @param {Element} parent @param {string} tag @param {Record<string, string | number>} attributes */
function add(parent, tag, attributes, text = "") {
  const element = parent.appendChild(document.createElementNS("http://www.w3.org/2000/svg", tag));
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.textContent = text;
  return element;
}

/** A logarithmic axis, over whole powers of ten. @param {number[]} values @param {number} from @param {number} to */
function axis(values, from, to) {
  const low = Math.floor(Math.log10(Math.min(...values)));
  const high = Math.floor(Math.log10(Math.max(...values))) + 1;
  return {
    ticks: Array.from({ length: high - low + 1 }, (_, i) => Number(`1e${low + i}`)),
    place: (/** @type {number} */ value) =>
      from + (to - from) * (Math.log10(value) - low) / (high - low),
  };
}

/** @param {Element} svg @param {Result[]} results */
export function draw(svg, results) {
  svg.replaceChildren();
  svg.setAttribute("viewBox", `0 0 ${WIDTH} ${HEIGHT}`);
  const points = results.filter(({ fault }) => !fault).map((result) => ({
    ...result,
    intensity: result.flops / result.bytes,
    speed: result.flops / result.seconds / 1e9,
  }));
  if (points.length === 0) return;
  const across = axis(points.map(({ intensity }) => intensity), LEFT, RIGHT);
  const up = axis(points.map(({ speed }) => speed), BOTTOM, TOP);
  for (const tick of across.ticks) {
    const x = across.place(tick);
    add(svg, "line", { x1: x, x2: x, y1: TOP, y2: BOTTOM });
    add(svg, "text", { x, y: BOTTOM + 16, "text-anchor": "middle" }, String(tick));
  }
  for (const tick of up.ticks) {
    const y = up.place(tick);
    add(svg, "line", { x1: LEFT, x2: RIGHT, y1: y, y2: y });
    add(svg, "text", { x: LEFT - 6, y: y + 4, "text-anchor": "end" }, String(tick));
  }
  add(
    svg,
    "text",
    { x: (LEFT + RIGHT) / 2, y: HEIGHT - 6, "text-anchor": "middle" },
    "FLOP for each byte of A, B and Y",
  );
  add(svg, "text", { x: 0, y: 12 }, "GFLOP/s");
  ["f32", "f16"].forEach((dtype, i) => {
    add(svg, "circle", { cx: RIGHT - 90 + 55 * i, cy: 8, r: 5, class: dtype });
    add(svg, "text", { x: RIGHT - 80 + 55 * i, y: 12 }, dtype);
  });
  for (const { name, dtype, intensity, speed } of points) {
    const dot = add(svg, "circle", {
      cx: across.place(intensity),
      cy: up.place(speed),
      r: 5,
      opacity: 0.8,
      class: dtype,
    });
    add(dot, "title", {}, name);
  }
}
