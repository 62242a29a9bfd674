// The slider, and the histogram, chart and tables that follow it. slider.py has worked out every accuracy.

const DROPPED = -1;

// `tallies` are [bin, the first stop at which the rows are OOP, rows]. Returns each subset's rows in each bin.
function binsAt(stop, tallies, binCount) {
  const bins = { oop: Array(binCount).fill(0), ip: Array(binCount).fill(0), dropped: Array(binCount).fill(0) };
  for (const [bin, firstOop, rows] of tallies) {
    if (firstOop === DROPPED) bins.dropped[bin] += rows;
    else if (firstOop <= stop) bins.oop[bin] += rows;
    else bins.ip[bin] += rows;
  }
  return bins;
}

function setUpSlider(card, slider, fewRows) {
  const find = (selector) => card.querySelector(selector);
  const input = find("input");
  const domainMenu = find(".domain");
  const binCount = slider.edges.length - 1;
  const positions = slider.isMatched ? slider.stops.map((share) => Number((100 * share).toFixed(6))) : slider.stops;
  const lines = new MethodLines(slider.methods.map(({ name }) => name), find(".picks"), () => drawMeasure(input.valueAsNumber));
  const sort = makeSortable(find(".accuracies"), 2);

  const chosenDomain = () => slider.domains[domainMenu.selectedIndex - 1];
  const shownMethods = () => slider.methods.map((method) => ({ ...method, ...method.byDomain[domainMenu.selectedIndex - 1] }));

  function scope() {
    if (!chosenDomain()) return ["over all domains"];
    if (slider.hasMethodsByDomain) return ["in ", named(chosenDomain().name)];
    return ["over all domains: there are too many methods and domains to give each"];
  }

  function drawHistogram(stop) {
    const { tallies } = chosenDomain() ?? slider;
    const bins = binsAt(stop, tallies, binCount);
    const heights = bins.ip.map((ip, bin) => ip + bins.oop[bin] + bins.dropped[bin]);
    const { x, y, add, upright } = axesIn(find(".histogram"), {
      xRange: rangeOf([...slider.edges, ...slider.lines.filter((line) => line !== null)]),
      yRange: [0, Math.max(5, ...heights)],
      xTitle: scoreTitle(slider.column),
      description: `The number of images at each ${scoreTitle(slider.column)}`,
    });
    for (let bin = 0; bin < binCount; bin++) {
      const left = x(slider.edges[bin]);
      const width = Math.max(x(slider.edges[bin + 1]) - left - 1, 1);
      let below = 0;
      for (const [subset, counts] of Object.entries(bins)) {
        const top = y(below + counts[bin]);
        if (counts[bin]) add("rect", { class: subset, x: left, y: top, width, height: y(below) - top });
        below += counts[bin];
      }
    }
    if (slider.lines[slider.start] !== null) upright("own-threshold", slider.lines[slider.start]);
    if (slider.lines[stop] !== null) upright("threshold", slider.lines[stop]);
  }

  function drawMeasure(stop) {
    const menu = find(".measure");
    const series = shownMethods().map(({ name, values, small }) => {
      const points = positions.map((x, place) => ({ x, y: values[place][menu.value], small: small[place][menu.value] }));
      return { name, points: points.filter((point) => point.y !== null) };
    });
    const axes = axesIn(find(".lines"), {
      xRange: rangeOf(positions),
      yRange: rangeOf([0, 1, ...series.flatMap(({ points }) => points.map((point) => point.y))]),
      xTitle: slider.isMatched ? "OOP's share of each cell (%)" : `threshold on the ${scoreTitle(slider.column)}`,
      description: `${menu.selectedOptions[0].text} as the threshold moves`,
    });
    lines.draw(axes, series);
    axes.upright("own-threshold", positions[slider.start]);
    axes.upright("threshold", positions[stop]);
  }

  function countEntry(rows) {
    const isShaky = rows < fewRows.under;
    return { text: rows ? thousands(rows) + (isShaky ? slider.fewRowsMark : "") : "empty", isShaky };
  }

  function fillTables(stop) {
    const counts = (chosenDomain() ? [chosenDomain()] : slider.domains).map(({ name, tallies }) => {
      const bins = binsAt(stop, tallies, binCount);
      return tableRow(named(name), [countEntry(sum(bins.ip)), countEntry(sum(bins.oop))]);
    });
    const methods = shownMethods().map(({ name, texts, small, ...standing }) => {
      const entries = texts[stop].map((text, at) => ({ text, isShaky: small[stop][at] }));
      return tableRow(lines.key(name), entries, standing);
    });
    find(".counts tbody").replaceChildren(...counts);
    find(".accuracies tbody").replaceChildren(...methods);
    sort();
    for (const table of card.querySelectorAll("table")) fitTable(table);
  }

  function draw() {
    const stop = input.valueAsNumber;
    const caption = slider.isMatched
      ? `OOP is ${positions[stop]}% of each cell, before rounding`
      : `OOP is below ${positions[stop]}`;
    input.setAttribute("aria-valuetext", caption);
    find("output").textContent = caption;
    find(".flag").textContent = slider.flags[stop];
    find(".scope").replaceChildren(...scope());
    fillTables(stop);
    drawHistogram(stop);
    drawMeasure(stop);
  }

  input.max = slider.stops.length - 1;
  input.value = slider.start;
  find(".own-mark").style.setProperty("--share", slider.start / input.max || 0);
  domainMenu.append(new Option("All domains"), ...slider.domains.map(({ name }) => new Option(name)));
  card.addEventListener("input", draw);
  find(".reset").addEventListener("click", () => {
    input.value = slider.start;
    draw();
  });
  new ResizeObserver(draw).observe(find(".histogram"));
  draw();
}
