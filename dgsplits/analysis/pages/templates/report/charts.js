// Charts as SVG, drawn at the size that they are shown at.

const MARGINS = { left: 46, right: 12, top: 10, bottom: 38 };

function shape(tag, attributes = {}, ...children) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function rangeOf(values) {
  const low = Math.min(...values);
  const high = Math.max(...values);
  return low < high ? [low, high] : [low - 0.01, high + 0.01];
}

// Round values within the range: at most `most` steps of 1, 2 or 5 times a power of ten.
function ticksOf([low, high], most) {
  const power = 10 ** Math.floor(Math.log10((high - low) / most));
  const step = [1, 2, 5, 10].map((factor) => factor * power).find((size) => (high - low) / size <= most);
  const ticks = [];
  for (let count = Math.ceil(low / step); count * step <= high; count++) ticks.push(count * step || 0);
  return ticks;
}

// Empty axes in `box`. Returns the scales, and functions that add to the chart.
function axesIn(box, { xRange, yRange, xTitle, description }) {
  const width = Math.max(box.clientWidth, 200);
  const height = box.clientHeight || 240;
  const [left, right, top, bottom] = [MARGINS.left, width - MARGINS.right, MARGINS.top, height - MARGINS.bottom];
  const scale = ([low, high], from, to) => (value) => from + ((value - low) / (high - low)) * (to - from);
  const x = scale(xRange, left, right);
  const y = scale(yRange, bottom, top);
  const tickText = (value) => value.toLocaleString("en", { maximumFractionDigits: 5 });
  const svg = shape("svg", { width, height, role: "img", "aria-label": description });
  for (const tick of ticksOf(yRange, 5)) {
    svg.append(shape("line", { class: "rule", x1: left, x2: right, y1: y(tick), y2: y(tick) }));
    svg.append(shape("text", { x: left - 5, y: y(tick) + 4, "text-anchor": "end" }, tickText(tick)));
  }
  for (const tick of ticksOf(xRange, width / 70)) {
    svg.append(shape("text", { x: x(tick), y: bottom + 15, "text-anchor": "middle" }, tickText(tick)));
  }
  svg.append(shape("text", { x: (left + right) / 2, y: height - 5, "text-anchor": "middle" }, xTitle));
  box.replaceChildren(svg);
  const add = (...parts) => svg.append(shape(...parts));
  const upright = (kind, at) => add("line", { class: kind, x1: x(at), x2: x(at), y1: top, y2: bottom });
  return { x, y, add, upright };
}

// A row of the table beside a chart. Numbers that rest on few images stand out.
function tableRow(title, entries, { sawTarget, isAside } = {}) {
  const cells = entries.map(({ text, isShaky }) => element("td", { class: isAside ? "aside" : isShaky ? "shaky" : null }, text));
  return element("tr", { class: sawTarget ? "saw-target" : null }, element("th", { scope: "row" }, title), cells);
}
