// One image, larger, with its scores and each run's prediction. The arrow keys step through the viewer's rows.

class Closeup {
  #dialog = document.getElementById("closeup");
  #dialogs;
  #whyNoPicture;
  #config;
  #rows;
  #place;

  constructor(dialogs, hasPixels) {
    this.#dialogs = dialogs;
    this.#whyNoPicture = hasPixels ? "The page had room for only a sample of the pictures, and this is not one." : NO_PIXELS;
    this.#dialog.querySelector(".previous").addEventListener("click", () => this.#step(-1));
    this.#dialog.querySelector(".next").addEventListener("click", () => this.#step(1));
    // On the document, since a step may remove the element that has the focus.
    document.addEventListener("keydown", (event) => {
      if (!this.#dialog.open || event.altKey) return;
      if (event.key === "ArrowLeft") this.#step(-1);
      if (event.key === "ArrowRight") this.#step(1);
    });
  }

  open(config, rows, place) {
    this.#config = config;
    this.#rows = rows;
    this.#place = place;
    this.#draw();
    this.#dialogs.show(this.#dialog);
  }

  #step(by) {
    this.#place = Math.min(Math.max(this.#place + by, 0), this.#rows.length - 1);
    this.#draw();
  }

  #draw() {
    const { grid, listing } = this.#config;
    const row = this.#rows[this.#place];
    const isWrong = ({ prediction }) => ![row.cell.classIndex, NO_PREDICTION].includes(prediction);
    const runs = listing.runs.map((run, index) => ({ ...run, prediction: row.predictions[index] }));
    runs.sort((one, other) => isWrong(other) - isWrong(one));
    const facts = [
      ["class", named(grid.classes[row.cell.classIndex])],
      ["domain", named(grid.domains[row.cell.domainIndex])],
      ["subset", subsetTag(row)],
      ["dropped because", row.reason && named(row.reason)],
      ...listing.scores.map((column, index) => [scoreTitle(column), row.scores[index].toFixed(5)]),
      ["zero-shot", row.guess === null ? null : judged(row.guess, row, grid.classes)],
      ["runs, the wrong ones first", runs.length > 1 ? runsRight(row) : null],
      ...runs.map((run) => [runTitle(run), judged(run.prediction, row, grid.classes)]),
    ];
    const lines = facts
      .filter(([, value]) => value !== null)
      .map(([title, value]) => element("tr", {}, element("th", { scope: "row" }, title), element("td", {}, value)));
    const table = element("table", {}, element("tbody", {}, lines));
    const picture = row.picture ? element("img", { src: row.picture, alt: row.id }) : element("p", { class: "note" }, this.#whyNoPicture);
    this.#dialog.querySelector("h2").textContent = `${thousands(this.#place + 1)} of ${thousands(this.#rows.length)}`;
    this.#dialog.querySelector(".content").replaceChildren(picture, element("div", {}, copyableName(row), table));
  }
}
