// Sets each config's part of the page up when it is first shown.

const { pictures, hasPixels, smallCell } = readJson("page");
const viewer = new Viewer(new Closeup(), hasPixels);
const articles = [...document.querySelectorAll("main > article")];
const tabs = [...document.querySelectorAll("nav button")];

function setUp(article) {
  const script = article.querySelector("script");
  if (!script) return;
  const data = JSON.parse(script.textContent);
  script.remove();
  const cells = cellsOf(data.grid);
  const config = { grid: data.grid, listing: data.listing, cells, rows: rowsOf(data, cells, pictures) };
  setUpGrid(article.querySelector(".cells"), data.grid, cells, smallCell, (...place) => viewer.open(config, ...place));
  if (data.slider) setUpSlider(article.querySelector(".explorer"), data.slider, smallCell);
  if (data.curves) setUpCurves(article.querySelector(".curves"), data.curves);
}

function showConfig(chosen) {
  articles.forEach((article, index) => {
    article.hidden = index !== chosen;
    tabs[index].setAttribute("aria-pressed", index === chosen);
  });
  setUp(articles[chosen]);
}

tabs.forEach((tab, index) => tab.addEventListener("click", () => showConfig(index)));
showConfig(0);
