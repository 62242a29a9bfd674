// Sets each config's part of the page up when it is first shown.

const { pictures, hasPixels, fewRows } = readJson("page");
const dialogs = new Dialogs();
const viewer = new Viewer(dialogs, new Closeup(dialogs, hasPixels), hasPixels);
const articles = [...document.querySelectorAll("main > article")];
const tabs = [...document.querySelectorAll("nav button")];

function setUp(article) {
  const script = article.querySelector("script");
  if (!script) return;
  const data = JSON.parse(script.textContent);
  script.remove();
  const cells = cellsOf(data.grid);
  const config = { grid: data.grid, listing: data.listing, cells, rows: rowsOf(data, cells, pictures) };
  setUpGrid(article.querySelector(".cells"), data.grid, cells, fewRows, (...place) => viewer.open(config, ...place));
  if (data.slider) setUpSlider(article.querySelector(".explorer"), data.slider, fewRows);
  if (data.curves) setUpCurves(article.querySelector(".curves"), data.curves);
}

function showConfig(chosen) {
  articles.forEach((article, index) => {
    article.hidden = index !== chosen;
    tabs[index].setAttribute("aria-pressed", index === chosen);
  });
  setUp(articles[chosen]);
  fitTables();
}

ignoreRepeatedPresses();
for (const box of document.querySelectorAll("[data-ranked-by]")) makeSortable(box.firstChild, Number(box.dataset.rankedBy));
tabs.forEach((tab, index) => tab.addEventListener("click", () => showConfig(index)));
addEventListener("resize", fitTables);
addEventListener("toggle", fitTables, { capture: true });
showConfig(0);
