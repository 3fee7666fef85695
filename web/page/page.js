import { createTilemul } from "../tilemul.js";
import { reduced } from "./cases.js";
import { draw } from "./chart.js";
import { run } from "./run.js";
/** @import { Case } from "./cases.js" */
/** @import { Result } from "./run.js" */

const find = (
  /** @type {string} */ selector,
) => /** @type {HTMLElement} */ (document.querySelector(selector));
const say = (/** @type {string} */ text) => find("#status").textContent = text;
const figure = (/** @type {number} */ value) =>
  value.toLocaleString("en", { maximumSignificantDigits: 3, minimumSignificantDigits: 3 });

/** @param {Result} result */
function addRow({ name, dtype, sizes, kernel, fault, flops, bytes, seconds }) {
  const row = /** @type {HTMLTableSectionElement} */ (find("tbody")).insertRow();
  const speeds = fault
    ? ["", "", ""]
    : [`${figure(seconds * 1e3)} ms`, figure(flops / seconds / 1e9), figure(bytes / seconds / 1e9)];
  for (const text of [name, dtype, sizes.join(" × "), kernel, fault || "correct", ...speeds]) {
    row.insertCell().textContent = text;
  }
  row.classList.toggle("wrong", fault !== "");
}

async function start() {
  if (!navigator.gpu) {
    throw new Error(
      "This browser has no WebGPU here. It needs a recent browser, and HTTPS or localhost.",
    );
  }
  const adapter = await navigator.gpu.requestAdapter({ powerPreference: "high-performance" });
  if (!adapter) throw new Error("This browser has WebGPU, but found no GPU that it may use.");
  const { maxBufferSize, maxStorageBufferBindingSize } = adapter.limits;
  const device = await adapter.requestDevice({
    requiredLimits: { maxBufferSize, maxStorageBufferBindingSize },
  });
  // A result would only show as wrong, without the driver's reason.
  const complain = (/** @type {string} */ text) =>
    find("#complaint").textContent ||= `WebGPU says: ${text}`;
  device.onuncapturederror = ({ error }) => complain(error.message);
  device.lost.then(({ message }) => complain(message));
  const tilemul = await createTilemul(device);
  /** @type {{cases: Case[]}} */
  const suite = await (await fetch("fused.json")).json();

  const { vendor, architecture, description, isFallbackAdapter } = adapter.info;
  const isSoftware = isFallbackAdapter || /swiftshader|llvmpipe/i.test(architecture + description);
  const name = description || `${vendor} ${architecture}`;
  find("#adapter").textContent = name;
  find("figcaption").textContent = isSoftware
    ? `${name} is a software adapter, so these times say nothing of any GPU.`
    : `Speed on ${name}. Memory limits the cases on the left, and arithmetic those on the right.`;
  const sizes = /** @type {HTMLSelectElement} */ (find("select"));
  if (isSoftware) sizes.value = "reduced";

  const button = /** @type {HTMLButtonElement} */ (find("button"));
  const runAll = async () => {
    button.disabled = true;
    find("tbody").replaceChildren();
    find("#results").hidden = false;
    /** @type {Result[]} */
    const results = [];
    for (const problem of sizes.value === "full" ? suite.cases : suite.cases.map(reduced)) {
      say(`Running ${results.length + 1} of ${suite.cases.length}: ${problem.name}`);
      const result = await run(device, tilemul, problem);
      results.push(result);
      addRow(result);
      draw(find("svg"), results);
    }
    say(`${results.filter(({ fault }) => !fault).length} of ${results.length} cases are correct.`);
  };
  find("form").onsubmit = (event) => {
    event.preventDefault();
    runAll().catch((error) => say(`Stopped: ${error.message}`)).finally(() =>
      button.disabled = false
    );
  };
  button.disabled = false;
  say("Ready.");
}

start().catch((error) => say(error.message));
