// @ts-check
import { ago, card, count, cut, grid, html, size, svg } from "./elements.js";

/**
 * @typedef {{time: string, action: string, operation: string, writer: string, rows: number, rejected_rows: number}} Commit
 * @typedef {{source: string, line: number, offset?: number, reason: string, raw: string}} Rejected
 * @typedef {{holder: string, designated: boolean, last_round?: string, unsettled: number, unclustered: number,
 *   awaiting_clean: number, archival_blocked: string}} Services
 * @typedef {object} Overview
 * @property {string} table
 * @property {number} rows
 * @property {number} files
 * @property {number} bytes
 * @property {number} partitions
 * @property {{name: string, type: string}[]} schema
 * @property {{writer: string, action: string, dead: boolean}[]} writers
 * @property {Services} services
 * @property {Commit[]} recent
 * @property {number[]} file_sizes
 * @property {Rejected[]} rejected
 */

/** @type {(pairs: [string, string][]) => Element} */
const figures = (pairs) =>
  html("dl", {}, ...pairs.map(([name, value]) => html("div", {}, html("dt", {}, name), html("dd", {}, value))));

/** @type {(view: Overview) => Element[]} */
export function drawTable(view) {
  const { services } = view;
  const rejected = view.rejected.map((row) => [
    `${row.source}, ${row.offset === undefined ? `line ${row.line}` : `offset ${row.offset}`}`,
    row.reason,
    html("code", {}, cut(row.raw, 160)),
  ]);
  const columns = view.schema.map((column) => `${column.name} ${column.type}`).join(", ");
  return [
    card(view.table, cut(columns, 400), figures([
      ["rows", count(view.rows)],
      ["size", size(view.bytes)],
      ["files", count(view.files)],
      ["partitions", count(view.partitions)],
      ["last commit", view.recent.length ? ago(view.recent[view.recent.length - 1].time) : "none"],
    ])),
    card("Timeline", "by writer; blue adds rows, green is upkeep, orange has rejected rows, a ring is under way", timeline(view)),
    html("div", { class: "pair" },
      card("File sizes", "", histogram(view.file_sizes)),
      card("Services", services.archival_blocked, figures([
        [services.designated ? "lease, designated" : "lease", services.holder || "free"],
        ["last round", services.last_round ? ago(services.last_round) : "never"],
        ["unsettled", count(services.unsettled)],
        ["unclustered", count(services.unclustered)],
        ["awaiting clean", count(services.awaiting_clean)],
      ]))),
    card("Rejected rows", "", grid(["where", "why", "row"], rejected, "None.")),
  ];
}

/** @type {(view: Overview) => Element} */
function timeline({ recent, writers }) {
  const [left, right, lane, shown] = [190, 1060, 26, 24];
  const lanes = [...new Set([...recent, ...writers].map((each) => each.writer).reverse())].slice(0, shown).sort();
  const now = Date.now();
  const start = Math.min(...recent.map((commit) => Date.parse(commit.time)), now - 10_000);
  const most = Math.max(1, ...recent.map((commit) => commit.rows));
  /** @type {(writer: string) => number} */
  const y = (writer) => lane * (lanes.indexOf(writer) + 0.5);
  const marks = recent.filter((commit) => lanes.includes(commit.writer)).map((commit) => {
    const upkeep = commit.action === "clean" || commit.operation === "CLUSTER" || commit.rows + commit.rejected_rows === 0;
    const cx = left + (right - left) * Math.min((Date.parse(commit.time) - start) / (now - start), 1);
    const kind = upkeep ? "upkeep" : commit.rejected_rows ? "warning" : "write";
    const title = svg("title", {}, `${commit.time} ${commit.operation || commit.action}: ${count(commit.rows)} rows`);
    return svg("circle", { cx, cy: y(commit.writer), r: upkeep ? 3 : 3 + 6 * Math.sqrt(commit.rows / most), class: kind, opacity: 0.8 }, title);
  });
  const bottom = lanes.length * lane + 16;
  return svg("svg", { viewBox: `0 0 1090 ${bottom + 4}`, role: "img", "aria-label": "Commits by writer over time" },
    ...lanes.flatMap((writer) => [
      svg("text", { x: 0, y: y(writer) + 4, class: "name" }, cut(writer || "another engine", 26)),
      svg("path", { d: `M${left} ${y(writer)}H${right}`, class: "rule" }),
    ]),
    ...marks,
    ...writers.map((each) => svg("circle", { cx: right + 16, cy: y(each.writer), r: 5, class: each.dead ? "warning" : "pending" })),
    svg("text", { x: left, y: bottom }, ago(new Date(start).toISOString())),
    svg("text", { x: right, y: bottom, "text-anchor": "end" }, "now"));
}

/** @type {(byPower: number[]) => Element} */
function histogram(byPower) {
  const [first, last, width, height] = [6, 16, 48, 64]; // in powers of four, from under 4 KiB
  const counts = new Array(last - first + 1).fill(0);
  byPower.forEach((files, power) => (counts[Math.min(Math.max(Math.ceil(power / 2), first), last) - first] += files));
  const most = Math.max(1, ...counts);
  return svg("svg", { viewBox: `0 0 ${counts.length * width} ${height + 36}`, role: "img", "aria-label": "Files by size" },
    ...counts.flatMap((files, i) => {
      const bar = files ? Math.max((height * files) / most, 2) : 0;
      const middle = { x: (i + 0.5) * width, "text-anchor": "middle" };
      return [
        svg("rect", { x: i * width + 5, y: 16 + height - bar, width: width - 10, height: bar, class: "write" }),
        svg("text", { ...middle, y: 12 + height - bar, class: "name" }, files ? count(files) : ""),
        svg("text", { ...middle, y: height + 32 }, `<${size(4 ** (first + i)).replace(/ (.).*/, "$1")}`),
      ];
    }));
}
