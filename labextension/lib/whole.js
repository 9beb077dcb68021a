// The cells with all their outputs, for a check. One message could not hold a large notebook.

const PART = 1_000_000;

/** @type {WeakMap<import("./requests.js").Panel, string>} */
const reading = new WeakMap();

export async function activate() {
  /** @type {import("./requests.js").Operations} */
  const operations = {
    // A part of their JSON, as they were when the first part was read.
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
