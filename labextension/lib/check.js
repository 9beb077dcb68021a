// The page's half of a check: it hands over the cells, and says when a report is out of date.
import { watchCells } from "./watch.js";

/** @typedef {import("./requests.js").Panel} Panel */

const PART = 1_000_000; // characters, since one message could not hold a large notebook
const PAUSE = 300;
const IS_CHECK = /^\s*%chat_check\b.*\s*$/;
const OUTDATED = "Out of date: cells have been edited or run since this check.";
// What goes around a report. It is in the output, so that a saved or exported copy says it too.
const AROUND = {
  "text/plain": [`${OUTDATED}\n`, ""],
  "text/html": [`<p><b>${OUTDATED}</b></p><div style="opacity:0.6">`, "</div>"],
};

/** @type {WeakMap<Panel, string>} */
const reading = new WeakMap();

/** @param {Panel["context"]} context Changes with any cell that a check reads. */
function fingerprint({ model }) {
  let hash = 0;
  for (const cell of /** @type {any[]} */ (model.sharedModel.cells)) {
    const source = cell.getSource();
    const isRead = cell.cell_type === "code" || cell.getMetadata("aisuite_nb");
    if (!isRead || !source.trim() || IS_CHECK.test(source)) continue;
    const text = `${source}\0${cell.execution_count}\0`;
    for (let at = 0; at < text.length; at++) hash = (Math.imul(hash, 16777619) ^ text.charCodeAt(at)) >>> 0;
  }
  return hash;
}

/** @param {Panel["context"]} context */
function reviseReports(context) {
  for (const cell of context.isDisposed ? [] : context.model.cells) {
    if (cell.type !== "code" || !cell.sharedModel.getSource().includes("%chat_check")) continue;
    const { outputs } = /** @type {import("@jupyterlab/cells").ICodeCellModel} */ (cell);
    outputs.toJSON().forEach((/** @type {any} */ output, index) => {
      const mark = output.metadata?.aisuite_nb;
      if (mark?.cells === undefined) return;
      const outdated = mark.cells !== fingerprint(context);
      if (outdated === Boolean(mark.outdated)) return;
      const data = { ...output.data };
      for (const [type, [before, after]] of Object.entries(AROUND)) {
        const text = [data[type] ?? []].flat().join("");
        data[type] = outdated ? before + text + after : text.slice(before.length, text.length - after.length);
      }
      outputs.set(index, { ...output, data, metadata: { aisuite_nb: { ...mark, outdated } } });
    });
  }
}

/** @param {import("./index.js").Host} host */
export async function activate({ notebooks }) {
  /** @param {Panel} panel */
  async function watch({ context }) {
    let timer = 0;
    function soon() {
      clearTimeout(timer);
      timer = window.setTimeout(() => reviseReports(context), PAUSE);
    }
    await context.ready;
    watchCells(context, soon);
    context.saveState.connect((_, state) => state === "started" && reviseReports(context));
    soon();
  }
  notebooks.forEach(watch);
  notebooks.widgetAdded.connect((_, panel) => watch(panel));

  /** @type {import("./requests.js").Operations} */
  const operations = {
    fingerprint: ({ context }) => fingerprint(context),
    // A part of the cells' JSON, as they were when the first part was read.
    readWhole(panel, { start }) {
      if (start === 0) {
        const cells = panel.context.model.sharedModel.cells.map((cell) => cell.toJSON());
        const json = JSON.stringify({ path: panel.context.localPath, cells });
        // Escaped, the two halves of an emoji may go in two parts.
        const escaped = (/** @type {string} */ half) => `\\u${half.charCodeAt(0).toString(16)}`;
        reading.set(panel, json.replace(/[\ud800-\udfff]/g, escaped));
      }
      const json = reading.get(panel) ?? "";
      if (start + PART >= json.length) reading.delete(panel);
      return { part: json.slice(start, start + PART), size: json.length };
    },
  };
  return operations;
}
