// A line for each method. Those that are picked have a colour, and the rest are a grey background.

const LINE_COLOURS = ["#1b2330", "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#b58900", "#56b4e9", "#7a4fc9"];
const FEW_LINES = 6; // can be told apart, even with their intervals
const PICKED_OF_MANY = 2;

class MethodLines {
  #colours = new Map(); // of the picked methods, by name
  #keys = new Map();
  #legend;
  #redraw;

  constructor(names, legend, redraw) {
    this.#legend = legend;
    this.#redraw = redraw;
    for (const name of names) {
      const click = () => this.#pick(name);
      this.#keys.set(name, element("button", { class: "pick", "aria-pressed": false, click }, named(name)));
    }
    for (const name of names.slice(0, names.length > FEW_LINES ? PICKED_OF_MANY : FEW_LINES)) this.#toggle(name);
  }

  // The button that picks a method. The table beside the chart holds these.
  key(name) {
    return this.#keys.get(name);
  }

  // Each of `series` has a name and points. A point that is `small` is hollow, and the line to it is faint.
  draw({ x, y, add }, series) {
    const through = (points) => points.map((point, place) => `${place ? "L" : "M"}${x(point.x)},${y(point.y)}`).join("");
    for (const { name, points } of series) {
      add("path", { class: "method", d: through(points), click: () => this.#pick(name) }, shape("title", {}, name));
    }
    for (const { name, points } of series.filter((own) => this.#colours.has(own.name))) {
      const stroke = this.#colours.get(name);
      const steady = points.slice(1).map((point, place) => [points[place], point]).filter(([from, to]) => !from.small && !to.small);
      add("path", { class: "picked faint", d: through(points), stroke });
      add("path", { class: "picked", d: steady.map(through).join(""), stroke });
      for (const point of points) {
        if (point.low !== undefined && this.#colours.size <= FEW_LINES) {
          add("line", { x1: x(point.x), x2: x(point.x), y1: y(point.low), y2: y(point.high), stroke, opacity: 0.4 });
        }
        add("circle", { cx: x(point.x), cy: y(point.y), stroke, r: point.small ? 2 : 0.8, fill: point.small ? "white" : stroke });
      }
    }
  }

  #pick(name) {
    this.#toggle(name);
    this.#redraw();
  }

  #toggle(name) {
    const taken = [...this.#colours.values()];
    const colour = LINE_COLOURS.find((own) => !taken.includes(own)) ?? LINE_COLOURS[taken.length % LINE_COLOURS.length];
    if (!this.#colours.delete(name)) this.#colours.set(name, colour);
    this.key(name).setAttribute("aria-pressed", this.#colours.has(name));
    this.key(name).style.setProperty("--colour", colour);
    this.#legend.replaceChildren(...[...this.#colours].map(([own, value]) => element("bdi", { style: `--colour: ${value}` }, own)));
  }
}
