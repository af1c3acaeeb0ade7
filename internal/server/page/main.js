// @ts-check
import { card, count, grid, html } from "./elements.js";
import { drawJobs } from "./jobs.js";
import { drawPipeline } from "./pipeline.js";
import { drawTable } from "./table.js";

/**
 * @typedef {object} Status
 * @property {string} process
 * @property {string[]} tables
 * @property {Record<string, number>} lags
 * @property {Record<string, string>} outages
 * @property {import("./pipeline.js").Pipeline[]} pipelines
 * @property {boolean} has_jobs
 */

const REFRESH_MS = 1000;
const JOBS_SHOWN = 10;

/** @type {(id: string) => HTMLElement} */
const part = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @type {(path: string) => Promise<any>} */
async function get(path) {
  const token = sessionStorage.getItem("token");
  const response = await fetch(path, { headers: token ? { Authorization: `Bearer ${token}` } : {} });
  part("login").hidden = response.status !== 401;
  const body = await response.json();
  if (!response.ok) throw new Error(response.status === 401 ? "This server needs its token." : body.error);
  return body;
}

/** @type {(status: Status, chosen: string) => void} */
function drawProcess(status, chosen) {
  part("process").textContent = status.process;
  const links = status.tables.map((table) => {
    const current = table === chosen ? { "aria-current": "page" } : undefined;
    return html("a", { href: `#${new URLSearchParams({ table })}`, title: table, ...current }, table.replace(/.*\//, ""));
  });
  // Links that were replaced at every refresh would lose the focus.
  if (links.map((link) => link.outerHTML).join("") !== part("tables").innerHTML) part("tables").replaceChildren(...links);
  const lags = Object.entries(status.lags).map(([source, waiting]) => [source, count(waiting)]);
  const sources = lags.length ? [card("Sources", "", grid(["source", "records or files waiting"], lags, ""))] : [];
  part("pipelines").replaceChildren(...sources, ...status.pipelines.map(drawPipeline));
}

/** @type {() => Promise<void>} */
async function refresh() {
  /** @type {string[]} */
  const alerts = [];
  try {
    /** @type {Status} */
    const status = await get("v1/status");
    const table = new URLSearchParams(location.hash.slice(1)).get("table") ?? status.tables[0];
    drawProcess(status, table);
    alerts.push(...Object.entries(status.outages).map(([place, cause]) => `${place}: ${cause}`));
    if (status.has_jobs) {
      // Tables are still shown while the queue is away.
      await Promise.all([get(`v1/jobs?limit=${JOBS_SHOWN}`), get("v1/workers")]).then(
        ([jobs, workers]) => part("jobs").replaceChildren(...drawJobs(jobs, workers)),
        (error) => alerts.push(`The job queue: ${error.message}`));
    }
    if (table) {
      const overview = await get(`v1/overview?${new URLSearchParams({ table })}`);
      alerts.push(...overview.attention);
      part("table").replaceChildren(...drawTable(overview));
    } else {
      part("table").replaceChildren(card("No table yet", "It shows here once rows have arrived."));
    }
  } catch (error) {
    part("table").replaceChildren();
    alerts.push(error instanceof TypeError ? "The server does not answer." : /** @type {Error} */ (error).message);
  }
  part("alerts").replaceChildren(...alerts.map((text) => html("p", { class: "alert" }, text)));
}

part("login").addEventListener("submit", (event) => {
  event.preventDefault();
  sessionStorage.setItem("token", /** @type {HTMLInputElement} */ (part("token")).value.trim());
  refresh();
});
addEventListener("hashchange", refresh);

for (;;) {
  // A redraw would take away what the user is about to copy.
  if (!document.hidden && getSelection()?.isCollapsed !== false) await refresh();
  await new Promise((resolve) => setTimeout(resolve, REFRESH_MS));
}
