// Hears of every change to a notebook's cells.

/**
 * `changed` gets the cell that has changed, or none if cells were added, moved or deleted.
 * @param {import("./requests.js").Panel["context"]} context
 * @param {(cell?: import("@jupyter/ydoc").ISharedCell, change?: any) => void} changed
 */
export function watchCells({ model }, changed) {
  /** @param {Iterable<import("@jupyterlab/cells").ICellModel>} cells */
  function watch(cells) {
    for (const cell of cells) cell?.sharedModel.changed.connect((...args) => changed(...args));
  }
  model.cells.changed.connect((_, { newValues }) => {
    watch(newValues);
    changed();
  });
  watch(model.cells);
}
