// Charts as SVG, drawn at the size that they are shown at.

const MARGINS = { left: 46, right: 12, top: 10, bottom: 38 };
const LINE_COLOURS = ["#1b2330", "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#b58900", "#56b4e9", "#7a4fc9"];
const LINE_DASHES = ["none", "6 3", "2 2", "8 2 2 2"];
const MOST_SERIES_WITH_INTERVALS = 6;

function shape(tag, attributes = {}, ...children) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function lineStyle(index) {
  const dashes = LINE_DASHES[Math.floor(index / LINE_COLOURS.length) % LINE_DASHES.length];
  return { stroke: LINE_COLOURS[index % LINE_COLOURS.length], "stroke-dasharray": dashes, "stroke-width": 2 };
}

function swatch(index) {
  const line = shape("line", { x1: 0, x2: 18, y1: 4, y2: 4, ...lineStyle(index) });
  return shape("svg", { class: "swatch", width: 18, height: 8, "aria-hidden": true }, line);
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
  const add = (tag, attributes) => svg.append(shape(tag, attributes));
  const upright = (kind, at) => add("line", { class: kind, x1: x(at), x2: x(at), y1: top, y2: bottom });
  return { x, y, add, upright };
}

// Each of `series` is a list of points. One that is `small` is hollow and stands outside the line.
function drawLines({ x, y, add }, series) {
  series.forEach((points, index) => {
    const style = lineStyle(index);
    const step = (point, place) => `${place && !points[place - 1].small ? "L" : "M"}${x(point.x)},${y(point.y)}`;
    const path = points.map((point, place) => (point.small ? "" : step(point, place))).join("");
    add("path", { d: path, fill: "none", ...style });
    for (const point of points) {
      const look = point.small ? { r: 2.2, fill: "white", opacity: 0.6 } : { r: 0.8, fill: style.stroke };
      if (point.low !== undefined && series.length <= MOST_SERIES_WITH_INTERVALS) {
        add("line", { x1: x(point.x), x2: x(point.x), y1: y(point.low), y2: y(point.high), stroke: style.stroke, opacity: 0.4 });
      }
      add("circle", { cx: x(point.x), cy: y(point.y), stroke: style.stroke, ...look });
    }
  });
}

// A row of the table beside a chart, which is also the chart's key. Numbers that rest on few images stand out.
function tableRow(title, entries) {
  const cells = entries.map(({ text, isShaky }) => element("td", { class: isShaky ? "shaky" : null }, text));
  return element("tr", {}, element("th", { scope: "row" }, title), cells);
}
