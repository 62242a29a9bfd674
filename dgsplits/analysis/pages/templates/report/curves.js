// Each method's accuracy against a score, and how well that score predicts a correct answer.

function setUpCurves(card, curves) {
  const menu = card.querySelector("select");
  const box = card.querySelector(".chart");
  const table = card.querySelector("table");
  const lines = new MethodLines(curves[0].series.map(({ name }) => name), card.querySelector(".picks"), drawChart);
  const sort = makeSortable(table, 1);

  function drawChart() {
    const { score, series } = curves[menu.selectedIndex];
    const axes = axesIn(box, {
      xRange: rangeOf(series.flatMap(({ points }) => points.map((point) => point.x))),
      yRange: [0, 100],
      xTitle: scoreTitle(score),
      description: `Each method's accuracy against the ${scoreTitle(score)}`,
    });
    lines.draw(axes, series);
  }

  function draw() {
    const row = ({ name, aurocs }) => tableRow(lines.key(name), aurocs.map((text) => ({ text })));
    table.tBodies[0].replaceChildren(...curves[menu.selectedIndex].series.map(row));
    sort();
    fitTable(table);
    drawChart();
  }

  menu.append(...curves.map(({ score }) => new Option(scoreTitle(score))));
  menu.addEventListener("input", draw);
  new ResizeObserver(draw).observe(box);
}
