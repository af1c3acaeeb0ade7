// @ts-check
import { ago, card, count, cut, size, svg } from "./elements.js";

/**
 * @typedef {{name: string, copies: number, rows_in: number, rows_out: number, bytes_spilled: number}} Step
 * @typedef {{from: string, to: string, rows: number, fill: number}} Hop
 * @typedef {{name: string, ended?: string, steps: Step[], hops: Hop[]}} Pipeline
 * @typedef {Map<string, {column: number, x: number, y: number}>} Places
 */

const [WIDTH, HEIGHT, GAP_X, GAP_Y, GAUGE] = [150, 46, 100, 26, 52];

/**
 * Steps come producers first, so each goes one column right of the inputs that are placed.
 * @type {(pipeline: Pipeline) => Places}
 */
function place({ steps, hops }) {
  /** @type {Places} */
  const places = new Map();
  for (const { name } of steps) {
    const inputs = hops.filter((hop) => hop.to === name).map((hop) => places.get(hop.from)?.column ?? -1);
    const column = Math.max(-1, ...inputs) + 1;
    // A step that a hop passes by moves down, out of its way.
    const bypassed = hops.some((hop) => hop.from === name && hops.some((other) => other.to === hop.to && (places.get(other.from)?.column ?? column) < column));
    let row = Number(bypassed);
    while ([...places.values()].some((at) => at.column === column && at.y === 1 + row * (HEIGHT + GAP_Y))) row++;
    places.set(name, { column, x: 1 + column * (WIDTH + GAP_X), y: 1 + row * (HEIGHT + GAP_Y) });
  }
  return places;
}

/** @type {(hop: Hop, places: Places) => Element[]} */
function drawHop(hop, places) {
  const [from, to] = [places.get(hop.from), places.get(hop.to)];
  if (!from || !to) return [];
  const [x1, y1, x2, y2] = [from.x + WIDTH, from.y + HEIGHT / 2, to.x, to.y + HEIGHT / 2];
  const [x, y] = [(x1 + x2) / 2, (y1 + y2) / 2];
  const gauge = { x: x - GAUGE / 2, y: y - 4, height: 8, rx: 2 };
  return [
    svg("path", { d: `M${x1} ${y1}C${x} ${y1} ${x} ${y2} ${x2} ${y2}m-7 -4l7 4l-7 4`, class: "rule", "stroke-width": 1.5 }),
    svg("rect", { ...gauge, width: GAUGE, class: "box" }, svg("title", {}, `${count(hop.rows)} rows`)),
    svg("rect", { ...gauge, width: GAUGE * Math.min(hop.fill, 1), class: hop.fill >= 1 ? "warning" : "write" }),
    svg("text", { x, y: y - 8, "text-anchor": "middle" }, `${Math.round(100 * Math.min(hop.fill, 1))}%`),
  ];
}

/** @type {(pipeline: Pipeline) => Element} */
export function drawPipeline(pipeline) {
  const places = place(pipeline);
  const boxes = pipeline.steps.flatMap((step) => {
    const { x, y } = places.get(step.name) ?? { x: 0, y: 0 };
    const spilled = step.bytes_spilled ? `, ${size(step.bytes_spilled)} spilled` : "";
    const rows = `${count(step.rows_out || step.rows_in)} rows${spilled}`;
    return [
      svg("rect", { x, y, width: WIDTH, height: HEIGHT, rx: 6, class: "box" }, svg("title", {}, `${step.name}: ${rows}`)),
      svg("text", { x: x + 10, y: y + 19, class: "name" }, cut(step.name, 16) + (step.copies > 1 ? ` ×${step.copies}` : "")),
      svg("text", { x: x + 10, y: y + 36 }, cut(rows, 22)),
    ];
  });
  const corners = [...places.values()];
  const width = Math.max(...corners.map((at) => at.x)) + WIDTH + 1;
  const height = Math.max(...corners.map((at) => at.y)) + HEIGHT + 1;
  const graph = svg("svg", { width, height, role: "img", "aria-label": "Steps, and how full the hops between them are" },
    ...pipeline.hops.flatMap((hop) => drawHop(hop, places)), ...boxes);
  return card(`Pipeline ${pipeline.name}`, pipeline.ended ? `last ran ${ago(pipeline.ended)}` : "running", graph);
}
