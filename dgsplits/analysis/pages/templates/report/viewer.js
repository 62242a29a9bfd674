// The images of a cell, a class or a domain, lowest score first: as pictures, or as a list.

const ROWS_AT_ONCE = 120;
const MOST_RUN_COLUMNS = 4;

class Viewer {
  #dialog = document.getElementById("viewer");
  #dialogs;
  #closeup;
  #hasPixels;
  #config; // its grid, listing, cells and rows
  #cells;
  #subset;
  #layout;
  #visible; // the rows that pass the filters
  #shownCount;

  constructor(dialogs, closeup, hasPixels) {
    this.#dialogs = dialogs;
    this.#closeup = closeup;
    this.#hasPixels = hasPixels;
    this.#find(".layouts").hidden = !hasPixels;
    this.#find(".more").addEventListener("click", () => this.#showMore()?.focus());
    for (const button of this.#find(".layouts").children) {
      button.addEventListener("click", () => {
        this.#layout = button.dataset.layout;
        this.#draw();
      });
    }
  }

  open(config, classIndex, domainIndex, { subset, prefersHeldOut }) {
    const { classes, domains } = config.grid;
    const matches = (wanted, index) => wanted === null || wanted === index;
    this.#config = config;
    const cells = config.cells.filter((cell) => matches(classIndex, cell.classIndex) && matches(domainIndex, cell.domainIndex));
    const heldOut = cells.filter((cell) => cell.isHeldOut);
    this.#cells = prefersHeldOut && heldOut.length ? heldOut : cells;
    this.#subset = subset && this.#size(subset) ? subset : null;
    this.#layout = this.#hasPixels ? "pictures" : "list";
    this.#find("h2").replaceChildren(
      named(classes[classIndex] ?? "All classes"),
      " in ",
      named(domains[domainIndex] ?? "all domains"),
      heldOut.length === this.#cells.length ? ", held out for testing" : "",
    );
    this.#find(".subsets").replaceChildren(...this.#subsetButtons());
    this.#dialogs.show(this.#dialog);
    this.#draw();
    this.#dialog.scrollTop = 0;
  }

  #find(selector) {
    return this.#dialog.querySelector(selector);
  }

  // The true number of images, listed or not. A subset of null means them all.
  #size(subset) {
    const place = this.#config.grid.subsets.indexOf(subset);
    return sum(this.#cells.map((cell) => (subset ? cell.counts[place] : cell.total)));
  }

  #subsetButtons() {
    const subsets = this.#config.grid.subsets.filter((subset) => SUBSET_TITLES.has(subset) || this.#size(subset));
    if (subsets.includes("all")) return [];
    return [null, ...subsets].map((subset) => {
      const click = () => {
        this.#subset = subset;
        this.#draw();
      };
      const title = `${subset ? subsetTitle(subset) : "All"} ${thousands(this.#size(subset))}`;
      return element("button", { "data-subset": subset ?? "", click }, title);
    });
  }

  #draw() {
    const cells = new Set(this.#cells);
    const listed = this.#config.rows.filter((row) => cells.has(row.cell) && [null, row.subset].includes(this.#subset));
    const showsPictures = this.#layout === "pictures";
    this.#visible = showsPictures ? listed.filter((row) => row.picture) : listed;
    this.#shownCount = 0;
    for (const button of this.#find(".subsets").children) {
      button.setAttribute("aria-pressed", button.dataset.subset === (this.#subset ?? ""));
    }
    for (const button of this.#find(".layouts").children) {
      button.setAttribute("aria-pressed", button.dataset.layout === this.#layout);
    }
    this.#find(".extent").textContent = this.#extent(listed.length);
    this.#find(".rows").replaceChildren(showsPictures ? element("div", { class: "tiles" }) : this.#emptyList());
    this.#showMore();
  }

  #extent(listedCount) {
    const size = this.#size(this.#subset);
    const shown = this.#visible.length;
    const [score] = this.#config.listing.scores;
    const order = score ? `lowest ${scoreTitle(score)} first` : "by name";
    if (!size) return "There are no such images.";
    const images = counted(size, this.#subset ? `${subsetTitle(this.#subset)} image` : "image");
    const sentences = [];
    if (shown === size) {
      sentences.push(`${size > 1 && !this.#subset ? "All " : ""}${images}, ${order}.`);
    } else {
      sentences.push(`This is a sample: ${thousands(shown)} of ${images}, ${order}.`);
      const favours = this.#subset === null && score ? ", and favours OOP and dropped images" : "";
      sentences.push(`It is spread evenly over each ${score ? "subset's scores" : "cell"}${favours}.`);
      if (listedCount > shown) sentences.push(`The list has ${listedCount === size ? "all " : ""}${thousands(listedCount)}.`);
    }
    const others = this.#size(null) - size;
    if (others) sentences.push(`“All” adds the other ${thousands(others)}.`);
    if (!this.#hasPixels) sentences.push(NO_PIXELS);
    return sentences.join(" ");
  }

  // Returns the button that opens the first of the rows that it adds.
  #showMore() {
    const first = this.#shownCount;
    const added = this.#visible.slice(first, first + ROWS_AT_ONCE).map((row, offset) => {
      const open = () => this.#closeup.open(this.#config, this.#visible, first + offset);
      return this.#layout === "pictures" ? this.#tile(row, open) : this.#listRow(row, open);
    });
    this.#find(".tiles, tbody").append(...added);
    if (this.#layout === "list") fitTable(this.#find("table"));
    this.#shownCount += added.length;
    const left = this.#visible.length - this.#shownCount;
    this.#find(".more").hidden = !left;
    this.#find(".more").textContent = `Show more (${thousands(left)} left)`;
    return added[0]?.querySelector(".open");
  }

  #tile(row, open) {
    const { classes, domains } = this.#config.grid;
    const line = (...parts) => (parts.includes(null) ? null : element("div", {}, parts));
    const place = [named(classes[row.cell.classIndex]), " in ", named(domains[row.cell.domainIndex])];
    const picture = element("img", { src: row.picture, alt: `Enlarge ${row.id}` });
    const caption = element(
      "figcaption",
      {},
      element("div", {}, subsetTag(row), " ", row.scores[0]?.toFixed(4) ?? null),
      this.#cells.length > 1 ? line(...place) : null,
      line(row.reason),
      line("zero-shot ", row.guess === null ? null : judged(row.guess, row, classes)),
      line(runsRight(row)),
      copyableName(row),
    );
    return element("figure", {}, element("button", { class: "open", click: open }, picture), caption);
  }

  // Each column of the list after the name: its title, and what it holds for a row.
  #columns() {
    const { grid, listing } = this.#config;
    const columns = [];
    if (!grid.subsets.includes("all")) columns.push(["subset", (row) => [subsetTag(row), " ", row.reason]]);
    if (listing.scores.length) columns.push([scoreTitle(listing.scores[0]), (row) => row.scores[0].toFixed(4)]);
    if (this.#cells.length > 1) {
      columns.push(["class", (row) => named(grid.classes[row.cell.classIndex])]);
      columns.push(["domain", (row) => named(grid.domains[row.cell.domainIndex])]);
    }
    if (listing.scores.length) columns.push(["zero-shot", (row) => judged(row.guess, row, grid.classes)]);
    if (listing.runs.length > MOST_RUN_COLUMNS) return [...columns, ["runs", (row) => runsRight(row) ?? "not tested"]];
    const ofRun = (run, index) => [runTitle(run), (row) => judged(row.predictions[index], row, grid.classes)];
    return [...columns, ...listing.runs.map(ofRun)];
  }

  #emptyList() {
    const titles = ["name", ...this.#columns().map(([title]) => title)];
    const header = element("tr", {}, titles.map((title) => element("th", { scope: "col" }, title)));
    return element("div", { class: "scroll" }, element("table", {}, element("thead", {}, header), element("tbody")));
  }

  #listRow(row, open) {
    const name = copyableName(row, element("button", { class: "open", click: open }, named(row.id)));
    const entries = this.#columns().map(([, read]) => element("td", {}, read(row)));
    return element("tr", {}, element("th", { scope: "row" }, name), entries);
  }
}
