// The class-by-domain grid: a heatmap of buttons, of which only one is a tab stop. Arrow keys move among them.

const DENSE_ABOVE_DOMAINS = 10;
const FILTER_ABOVE_CLASSES = 12;
const CELLS_AT_ONCE = 4000;
const ARROW_STEPS = new Map([["ArrowUp", [-1, 0]], ["ArrowDown", [1, 0]], ["ArrowLeft", [0, -1]], ["ArrowRight", [0, 1]]]);

function cellsOf(grid) {
  return grid.cells.map(([classIndex, domainIndex, ...counts], index) => {
    const isHeldOut = grid.heldOut?.[classIndex] === grid.domains[domainIndex];
    return { index, classIndex, domainIndex, counts, total: sum(counts), isHeldOut };
  });
}

// What a cell can show. `read` gives its text and the weight of its colour, and `subset` is what a click opens on.
function measuresOf(grid, cells, fewRows) {
  const share = (title, subsets, leastDarkest) => ({
    leastDarkest, // so that an ordinary share does not get the full colour
    title: `${title} images`,
    legend: `Each cell counts its ${title} images. In a darker cell, they are a higher share of all its images.`,
    subset: subsets.length === 1 ? subsets[0] : null,
    read: (cell) => {
      const count = sum(subsets.map((subset) => cell.counts[grid.subsets.indexOf(subset)]));
      return { text: thousands(count), outOf: cell.total, weight: count / cell.total };
    },
  });
  const accuracy = ({ name, texts, errors }) => ({
    title: `Accuracy of ${name}`,
    legend: "Each cell gives the accuracy in percent, with the seeds pooled. A darker cell has more errors. " +
      `A dash is a cell that was not tested. ${fewRows.note}`,
    read: (cell) => ({ text: texts[cell.index], weight: errors[cell.index] }),
  });
  const size = {
    title: "All images",
    legend: "Each cell gives its number of images. A darker cell has more.",
    read: (cell) => ({ text: thousands(cell.total), weight: cell.total }),
  };
  const heldOut = {
    title: "Held-out images",
    legend: "Each cell gives its number of images, and says whether they are for training or for the test.",
    leastDarkest: 2,
    prefersHeldOut: true,
    read: (cell) => ({ text: thousands(cell.total), use: cell.isHeldOut ? "test" : "train", weight: Number(cell.isHeldOut) }),
  };
  const dropped = grid.subsets.filter((subset) => !["ip", "oop", "all"].includes(subset));
  const hasDropped = cells.some((cell) => share("dropped", dropped).read(cell).weight > 0);
  return [
    ...(grid.heldOut ? [heldOut] : []),
    ...(grid.subsets.includes("oop") ? [share("OOP", ["oop"], 0.5)] : []),
    ...(hasDropped ? [share("dropped", dropped)] : []),
    size,
    ...grid.accuracies.map(accuracy),
  ];
}

// `open` takes a class's index and a domain's, either of which may be null for all of them, and the measure.
function setUpGrid(card, grid, cells, fewRows, open) {
  const table = card.querySelector("table");
  const measureMenu = card.querySelector(".measure");
  const orderMenu = card.querySelector(".order");
  const search = card.querySelector("input");
  const more = card.querySelector(".more");
  const measures = measuresOf(grid, cells, fewRows);
  const classesAtOnce = Math.ceil(CELLS_AT_ONCE / grid.domains.length);
  const byClass = grid.classes.map((name, classIndex) => ({ name, classIndex, cells: new Map() }));
  for (const cell of cells) byClass[cell.classIndex].cells.set(cell.domainIndex, cell);
  let classesShown = classesAtOnce;

  function heading(scope, name, click) {
    return element("th", { scope }, element("button", { tabindex: -1, title: name, click }, named(name)));
  }

  function cellButton(cell, measure, heaviest) {
    const { text, outOf, use, weight } = measure.read(cell);
    const place = `${grid.classes[cell.classIndex]} in ${grid.domains[cell.domainIndex]}`;
    const value = outOf ? `${text} of ${thousands(outOf)}` : text;
    const attributes = {
      tabindex: -1,
      title: `${place}: ${value}${cell.isHeldOut ? ", held out" : ""}`,
      class: cell.isHeldOut ? "held-out" : null,
      style: `background: color-mix(in srgb, var(--oop) ${(90 * weight) / heaviest}%, var(--wash))`,
      click: () => open(cell.classIndex, cell.domainIndex, weight ? measure : {}),
    };
    attributes["aria-label"] = attributes.title;
    const detail = outOf ? `/ ${thousands(outOf)}` : use;
    return element("button", attributes, text, detail ? element("small", {}, ` ${detail}`) : null);
  }

  function draw() {
    const measure = measures[measureMenu.selectedIndex];
    const heaviestOf = (some) => some.reduce((most, cell) => Math.max(most, measure.read(cell).weight), 0);
    const heaviest = Math.max(heaviestOf(cells), measure.leastDarkest ?? 0) || 1;
    const wanted = search.value.trim().toLowerCase();
    const classes = byClass.filter(({ name }) => name.toLowerCase().includes(wanted));
    if (orderMenu.value === "darkest") {
      for (const own of classes) own.darkest = heaviestOf([...own.cells.values()]);
      classes.sort((first, second) => second.darkest - first.darkest);
    }
    const corner = heading("col", "Everything", () => open(null, null, measure));
    const domains = grid.domains.map((name, index) => heading("col", name, () => open(null, index, measure)));
    const rows = classes.slice(0, classesShown).map((own) => {
      const entries = grid.domains.map((_, index) => {
        const cell = own.cells.get(index);
        if (!cell) return element("td", { class: "empty", title: "No images" }, "·");
        return element("td", {}, cellButton(cell, measure, heaviest));
      });
      return element("tr", {}, heading("row", own.name, () => open(own.classIndex, null, measure)), entries);
    });
    table.replaceChildren(element("thead", {}, element("tr", {}, corner, domains)), element("tbody", {}, rows));
    (table.querySelector("td button") ?? corner.firstChild).tabIndex = 0;
    more.hidden = classes.length <= classesShown;
    card.querySelector(".legend").textContent = [
      classes.length ? measure.legend : "No class has that in its name.",
      grid.heldOut ? "An outlined cell is held out for testing." : "",
      cells.length < grid.classes.length * grid.domains.length ? "A dot is a cell with no images." : "",
    ].join(" ");
  }

  table.style.setProperty("--domains", grid.domains.length);
  table.classList.toggle("dense", grid.domains.length > DENSE_ABOVE_DOMAINS);
  table.addEventListener("keydown", moveFocusInGrid);
  table.addEventListener("focusin", (event) => {
    table.querySelector('[tabindex="0"]').tabIndex = -1;
    event.target.tabIndex = 0;
  });
  measureMenu.append(...measures.map(({ title }) => new Option(title[0].toUpperCase() + title.slice(1))));
  search.hidden = orderMenu.hidden = grid.classes.length <= FILTER_ABOVE_CLASSES;
  for (const control of [measureMenu, orderMenu, search]) control.addEventListener("input", draw);
  more.addEventListener("click", () => {
    classesShown += classesAtOnce;
    draw();
  });
  draw();
}

function moveFocusInGrid(event) {
  if (!ARROW_STEPS.has(event.key) || event.altKey || event.metaKey) return;
  event.preventDefault();
  const [down, right] = ARROW_STEPS.get(event.key);
  const rows = event.currentTarget.rows;
  let entry = event.target.parentElement;
  do {
    entry = rows[entry.parentElement.rowIndex + down]?.cells[entry.cellIndex + right];
  } while (entry && !entry.querySelector("button"));
  entry?.querySelector("button").focus();
}
