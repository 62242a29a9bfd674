// The listed rows of a config, and the small pieces in which the viewer and the close-up show them.

const SUBSET_TITLES = new Map([["ip", "IP"], ["oop", "OOP"]]);
const NO_PREDICTION = -1;
const NO_PIXELS = "This release holds no pixels, and none could be fetched. To see them, make the report with --images.";

function rowsOf({ grid, listing }, cells, pictures) {
  return listing.rows.map(([id, cell, subset, scores, guess, predictions, reason, picture]) => ({
    id,
    cell: cells[cell],
    subset: grid.subsets[subset],
    scores,
    guess,
    predictions,
    reason,
    picture: pictures[picture] ?? null,
  }));
}

function subsetTitle(subset) {
  return SUBSET_TITLES.get(subset) ?? subset;
}

function subsetTag(row) {
  return row.subset === "all" ? null : element("span", { class: `tag ${row.subset}` }, subsetTitle(row.subset));
}

function scoreTitle(column) {
  return column.replaceAll("_", " ");
}

function runTitle({ method, seed }) {
  return seed === null ? method : `${method}, seed ${seed}`;
}

// A predicted class, marked right or wrong by a sign as well as a colour.
function judged(classIndex, row, classes) {
  if (classIndex === NO_PREDICTION) return "not tested";
  const isRight = classIndex === row.cell.classIndex;
  return element("span", { class: isRight ? "right" : "wrong" }, isRight ? "✓ " : "✗ ", named(classes[classIndex]));
}

function runsRight(row) {
  const made = row.predictions.filter((prediction) => prediction !== NO_PREDICTION);
  const right = made.filter((prediction) => prediction === row.cell.classIndex);
  return made.length ? `${right.length} of ${counted(made.length, "run")} right` : null;
}

// `shown` is the element that holds the row's id.
function copyableName(row, shown = named(row.id)) {
  async function copy(event) {
    const button = event.currentTarget;
    try {
      await navigator.clipboard.writeText(row.id);
      button.textContent = "Copied";
    } catch {
      getSelection().selectAllChildren(shown);
      button.textContent = "Press Ctrl+C";
    }
    setTimeout(() => (button.textContent = "Copy"), 2000);
  }
  return element("div", { class: "name" }, shown, element("button", { class: "copy", click: copy }, "Copy"));
}
