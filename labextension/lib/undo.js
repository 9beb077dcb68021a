// What %chat_undo needs to tell that it is a leftover: how its cell was started, and a mark that lasts.

/** @type {(panel: import("./requests.js").Panel, id: string) => import("@jupyterlab/cells").ICellModel} */
function modelOf(panel, id) {
  const widget = panel.content.widgets.find((each) => each.model.id === id);
  if (!widget) throw new Error(`The cell ${id} is no longer in the notebook.`);
  return widget.model;
}

/** @param {import("./index.js").Host} host */
export async function activate({ load }) {
  /** @type {typeof import("@jupyterlab/notebook")} */
  const { NotebookActions } = await load("@jupyterlab/notebook");
  /** The cells that were last sent to the kernel along with others, as by Run All. */
  const withOthers = new WeakSet();

  NotebookActions.executionScheduled.connect((_, { notebook, cell }) => {
    const ahead = notebook.widgets.filter(
      (each) => each !== cell && /** @type {any} */ (each.model).executionState === "running",
    );
    if (ahead.length) withOthers.add(cell.model).add(ahead[0].model);
    else withOthers.delete(cell.model);
  });

  /** @type {import("./requests.js").Operations} */
  const operations = {
    runsAlone: (panel, { cell }) => !withOthers.has(modelOf(panel, cell)),
    mark: (panel, { cell, mark }) => modelOf(panel, cell).setMetadata("aisuite_nb", mark),
  };
  return operations;
}
