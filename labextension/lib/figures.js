// Each figure of an agent's prose is a link to the output that holds it. The kernel finds the
// sources, and they are saved in the cell's metadata, so the links need no kernel.
import { watchCells } from "./watch.js";

/**
 * @typedef {import("./requests.js").Panel} Panel
 * @typedef {import("@jupyterlab/cells").Cell} Cell
 * @typedef {import("@jupyterlab/cells").ICellModel} Model
 * @typedef {{cell: string, shown: string}} Source
 * @typedef {{sources: Record<string, Source | null>, warning: string, flagged: string[]}} Figures
 *   As `Trace.to_json` in the kernel.
 */

const LINK = "aisuite-figure";
const ANSWER = ".aisuite-prose";
const PROSE = `.jp-MarkdownOutput, ${ANSWER}`;
const NOT_PROSE = "a, pre, mjx-container, .mathjax_process";
// MathJax has yet to draw it, and would not if its text were cut in two.
const MATHS = /\$.*\$|\\[$([]/s;
const HIGHLIGHT = "aisuite-source";
const HIGHLIGHT_MS = 4000;
let highlightTimer = 0;

/** @type {(model: Model) => Figures | undefined} */
function figuresOf(model) {
  const saved = model.getMetadata("aisuite_nb")?.figures;
  return saved?.version === 1 && saved.sources && Array.isArray(saved.flagged) ? saved : undefined;
}

/** @type {(model: Model, figures: Figures) => void} */
export function saveFigures(model, figures) {
  model.setMetadata("aisuite_nb", { ...model.getMetadata("aisuite_nb"), figures });
}

/** @param {Model} model The figures that are flagged need no source from now on. */
export function dismissWarning(model) {
  const figures = figuresOf(model);
  if (!figures) return;
  const dismissed = Object.fromEntries(figures.flagged.map((text) => [text, null]));
  const sources = { ...figures.sources, ...dismissed };
  saveFigures(model, { ...figures, sources, warning: "", flagged: [] });
}

/**
 * What a kernel last said of the cell's figures, unless they have been corrected or cleared since.
 * @type {(model: Model) => import("./marks.js").Mark | undefined}
 */
export function savedWarning(model) {
  const figures = figuresOf(model);
  if (!figures?.warning) return;
  const source = model.sharedModel.getSource();
  const stands =
    model.type === "markdown"
      ? figures.flagged.some((text) => patternOf(digitsOf(text)).test(source))
      : /** @type {any} */ (model).outputs?.length;
  return stands ? { text: String(figures.warning), action: "dismiss" } : undefined;
}

/** @param {string} figure Its sign and currency may be in elements of their own. */
const digitsOf = (figure) => String(figure).replace(/^[^\d.]+|[\\*)]/g, "");

/** @param {string} number Not as a part of a longer one. */
function patternOf(number) {
  const escaped = number.replace(/[.*+?^${}()|[\]\\]/g, "\\$&");
  return new RegExp(`(?<!\\d|\\d[.,])${escaped}(?![\\d%]|[.,]\\d)`, "g");
}

/**
 * Where the number stands in the text of `root`, the last place first.
 * @type {(root: Element, number: string, wanted: (node: Text) => boolean) => Range[]}
 */
function placesOf(root, number, wanted) {
  const [ranges, pattern] = [/** @type {Range[]} */ ([]), patternOf(number)];
  const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
  while (number && walker.nextNode()) {
    const node = /** @type {Text} */ (walker.currentNode);
    for (const { index } of node.data.matchAll(pattern)) {
      if (!wanted(node)) break;
      const range = new Range();
      range.setStart(node, index);
      range.setEnd(node, index + number.length);
      ranges.unshift(range);
    }
  }
  return ranges;
}

/** @type {(node: Node, selector: string) => boolean} */
const isIn = (node, selector) => Boolean(node.parentElement?.closest(selector));

/** @type {(panel: Panel, source: Source) => Promise<void>} */
async function goTo({ content: notebook }, source) {
  const cell = /** @type {import("@jupyterlab/cells").CodeCell | undefined} */ (
    notebook.widgets.find((each) => each.model.id === source.cell)
  );
  if (!cell) return;
  notebook.deselectAll();
  notebook.activeCellIndex = notebook.widgets.indexOf(cell);
  cell.outputHidden = false;
  await notebook.scrollToCell(cell);
  await cell.ready;
  cell.node.focus({ preventScroll: true });
  await new Promise(requestAnimationFrame);
  const outputs = cell.outputArea?.node ?? cell.node;
  const places = placesOf(outputs, String(source.shown), (node) => !isIn(node, ANSWER));
  // A card's text is in a <pre> or a table, unlike its heading. A later card may only quote it.
  places.reverse();
  const place = places.find((each) => isIn(each.startContainer, "pre, table")) ?? places[0];
  const holder = place?.startContainer.parentElement ?? outputs;
  for (const fold of outputs.querySelectorAll("details")) fold.open ||= fold.contains(place?.startContainer ?? null);
  holder.scrollIntoView({ block: "nearest" });
  if (!place) return;
  // The number may be far down in one long text, which may scroll in a box of its own.
  for (let box = /** @type {Element | null} */ (holder); box && box !== notebook.node; box = box.parentElement) {
    const [at, around] = [place.getBoundingClientRect(), box.getBoundingClientRect()];
    if (at.top < around.top || at.bottom > around.bottom) box.scrollTop += at.top - around.top - around.height / 2;
  }
  CSS.highlights?.set(HIGHLIGHT, new Highlight(place));
  clearTimeout(highlightTimer);
  highlightTimer = setTimeout(() => CSS.highlights?.delete(HIGHLIGHT), HIGHLIGHT_MS);
}

/** @type {(panel: Panel, source: Source) => HTMLElement} */
function createLink(panel, source) {
  const link = Object.assign(document.createElement("a"), { className: LINK, tabIndex: 0 });
  link.role = "link";
  link.title = "Go to the output that this comes from";
  link.dataset.lmSuppressShortcuts = "true"; // or Enter would mean "edit the cell"
  link.addEventListener("click", () => void goTo(panel, source));
  link.addEventListener("keydown", (event) => {
    if (event.key === "Escape") /** @type {HTMLElement} */ (link.closest(".jp-Cell")).focus();
    if (event.key !== "Enter") return;
    event.preventDefault();
    link.click();
  });
  return link;
}

/** The links of one cell. They are drawn again whenever Jupyter draws its prose again. */
class Links {
  #drawn = "";
  #observer = new MutationObserver(() => this.draw());

  /**
   * @param {Panel} panel
   * @param {Cell} cell
   */
  constructor(panel, cell) {
    this.panel = panel;
    this.cell = cell;
    this.#observer.observe(cell.node, { childList: true, subtree: true });
    cell.disposed.connect(() => this.#observer.disconnect());
  }

  draw() {
    const { cell, panel } = this;
    if (cell.isDisposed) return;
    const ids = new Set(panel.content.widgets.map((each) => each.model.id));
    const sources = /** @type {[string, Source][]} */ (
      Object.entries(figuresOf(cell.model)?.sources ?? {}).filter(([, each]) => each && ids.has(each.cell))
    );
    if (JSON.stringify(sources) !== this.#drawn) {
      for (const link of cell.node.querySelectorAll(`.${LINK}`)) link.replaceWith(...link.childNodes);
    }
    this.#drawn = JSON.stringify(sources);
    /** @param {Text} node */
    const isProse = (node) => !isIn(node, NOT_PROSE) && (isIn(node, ANSWER) || !MATHS.test(node.data));
    // The longest first, so that 1.2 does not take the start of "1.2 million".
    for (const [figure, source] of sources.sort(([a], [b]) => b.length - a.length)) {
      for (const prose of cell.node.querySelectorAll(PROSE)) {
        for (const place of placesOf(prose, digitsOf(figure), isProse)) {
          place.surroundContents(createLink(panel, source));
        }
      }
    }
    this.#observer.takeRecords();
  }
}

/** @param {Panel} panel */
async function watch(panel) {
  await panel.context.ready;
  /** @type {WeakMap<Cell, Links>} */
  const links = new WeakMap();
  let timer = 0;

  function update() {
    for (const cell of panel.isDisposed ? [] : panel.content.widgets) {
      if (!links.has(cell) && figuresOf(cell.model)) links.set(cell, new Links(panel, cell));
      links.get(cell)?.draw();
    }
  }

  watchCells(panel.context, (cell, change) => {
    if (cell && !change.metadataChange) return;
    clearTimeout(timer);
    timer = setTimeout(update, 50);
  });
  update();
}

/** @param {import("./index.js").Host} host */
export async function activate({ notebooks }) {
  notebooks.forEach((panel) => void watch(panel));
  notebooks.widgetAdded.connect((_, panel) => void watch(panel));
}
