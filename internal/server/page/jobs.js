// @ts-check
import { ago, card, count, cut, grid, html } from "./elements.js";

/**
 * @typedef {object} Job
 * @property {number} id
 * @property {string} name
 * @property {string} type
 * @property {string} state
 * @property {string} [machine]
 * @property {string} submitted_at
 * @property {Record<string, number>} [parts]
 * @property {{bytes: number, total_bytes: number, rows: number}} progress
 * @property {string} [error]
 * @typedef {{id: string, types: string[], slots: number, running: number, draining: boolean, seen_at: string}} Worker
 */

const WORKERS_SHOWN = 20;

/** @type {(job: Job) => import("./elements.js").Child[]} */
function jobRow({ id, name, type, state, machine, submitted_at, parts, progress, error }) {
  const counts = Object.entries(parts ?? {}).map(([partState, n]) => `${count(n)} ${partState}`).join(", ");
  const bar = state === "running" && progress.total_bytes ? [" ", html("progress", { value: progress.bytes, max: progress.total_bytes })] : [];
  return [
    String(id),
    html("div", {}, cut(name, 60), " ", html("small", {}, type), html("div", { class: "failed" }, cut(error ?? "", 160))),
    html("span", { class: state }, state, ...bar),
    counts,
    count(progress.rows),
    machine ?? "",
    ago(submitted_at),
  ];
}

/** @type {(jobs: Job[], workers: Worker[]) => Element[]} */
export function drawJobs(jobs, workers) {
  // Every server with a token has a worker of its own, which is no news until it has had a job.
  if (jobs.length === 0 && workers.every((worker) => worker.types[0].startsWith("remote-"))) return [];
  const workerRows = workers.slice(0, WORKERS_SHOWN).map((worker) => [
    worker.id,
    worker.types.join(", "),
    `${worker.running} of ${worker.slots}${worker.draining ? ", draining" : ""}`,
    ago(worker.seen_at),
  ]);
  const shown = workers.length > WORKERS_SHOWN ? `${WORKERS_SHOWN} of ${count(workers.length)}` : "";
  return [
    card("Jobs", "the latest", grid(["id", "job", "state", "parts", "rows", "machine", "submitted"], jobs.map(jobRow), "None.")),
    card("Workers", shown, grid(["worker", "types", "running", "last seen"], workerRows, "None.")),
  ];
}
