// Each method's accuracy against a score, and how well that score predicts a correct answer.

function setUpCurves(card, curves) {
  const menu = card.querySelector("select");
  const box = card.querySelector(".chart");

  function draw() {
    const { score, series } = curves[menu.selectedIndex];
    const points = series.map((own) => own.points);
    const axes = axesIn(box, {
      xRange: rangeOf(points.flat().map((point) => point.x)),
      yRange: [0, 100],
      xTitle: scoreTitle(score),
      description: `Each method's accuracy against the ${scoreTitle(score)}`,
    });
    drawLines(axes, points);
    const entries = (aurocs) => aurocs.map((text) => ({ text }));
    const rows = series.map(({ name, aurocs }, index) => tableRow([swatch(index), named(name)], entries(aurocs)));
    card.querySelector("tbody").replaceChildren(...rows);
    fitTable(card.querySelector("table"));
  }

  menu.append(...curves.map(({ score }) => new Option(scoreTitle(score))));
  menu.addEventListener("input", draw);
  new ResizeObserver(draw).observe(box);
}
