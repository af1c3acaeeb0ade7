// @ts-check
// Text only ever becomes text nodes, so no name or value can act as markup.

/** @typedef {Node | string} Child */
/** @typedef {Record<string, string | number>} Attributes */

/** @type {(element: Element, attributes: Attributes, children: Child[]) => Element} */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.append(...children);
  return element;
}

/** @type {(tag: string, attributes?: Attributes, ...children: Child[]) => Element} */
export const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

/** @type {(tag: string, attributes?: Attributes, ...children: Child[]) => Element} */
export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** @type {(title: string, note: string, ...children: Child[]) => Element} */
export const card = (title, note, ...children) =>
  html("section", {}, html("h2", {}, title, " ", html("small", {}, note)), ...children);

/** @type {(header: string[], rows: Child[][], ifEmpty: string) => Element} */
export function grid(header, rows, ifEmpty) {
  if (rows.length === 0) return html("div", { class: "none" }, ifEmpty);
  /** @type {(tag: string, cells: Child[]) => Element} */
  const line = (tag, cells) => html("tr", {}, ...cells.map((cell) => html(tag, {}, cell)));
  return html("table", {}, line("th", header), ...rows.map((cells) => line("td", cells)));
}

/** @type {(n: number) => string} */
export const count = (n) => n.toLocaleString("en");

/** @type {(bytes: number) => string} */
export function size(bytes) {
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), 4);
  return `${Number((bytes / 1024 ** power).toPrecision(3))} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** @type {(time: string) => string} */
export function ago(time) {
  const seconds = Math.max(Math.round((Date.now() - Date.parse(time)) / 1000), 0);
  if (seconds < 120) return `${seconds} s ago`;
  return seconds < 7200 ? `${Math.round(seconds / 60)} min ago` : `${Math.round(seconds / 3600)} h ago`;
}

/** @type {(text: string, length: number) => string} */
export const cut = (text, length) => (text.length > length ? `${text.slice(0, length - 1)}…` : text);
