// Tables of methods that sort by any heading. They go by the numbers as printed, so those that look equal tie.

const GAP_TITLES = ["Gap", "Matched gap"]; // a gap has no best, so it sorts the rows but does not rank them

// A number of class `aside` is no rival of the others. It stays below them, and a dash stays below them all.
function sortRows(body, column, sign) {
  const rows = [...body.rows].map((row) => {
    const text = row.cells[column].textContent;
    const value = column ? parseFloat(text) : 0;
    return { row, text, value, tier: Number.isNaN(value) ? 2 : Number(row.cells[column].classList.contains("aside")) };
  });
  const compare = (one, other) => (column ? one.value - other.value || 0 : one.text.localeCompare(other.text));
  rows.sort((one, other) => one.tier - other.tier || sign * compare(one, other));
  body.append(...rows.map(({ row }) => row));
}

function rankRows(table, column) {
  const rows = [...table.tBodies[0].rows];
  const values = rows.map(({ cells }) => (cells[column].classList.contains("aside") ? NaN : parseFloat(cells[column].textContent)));
  rows.forEach((row, place) => {
    const better = values.filter((value) => value > values[place]).length;
    row.cells[0].dataset.rank = Number.isNaN(values[place]) ? "-" : better + 1;
  });
  table.createCaption().replaceChildren("Ranked by ", named(table.tHead.rows[0].cells[column].textContent), ".");
}

// Sorts by `column` to begin with. Returns a function that sorts again, for a table whose rows are replaced.
function makeSortable(table, column) {
  const headings = [...table.tHead.rows[0].cells];
  const isAccuracy = (place) => place > 0 && !GAP_TITLES.includes(headings[place].textContent);
  let sign = -1;

  function sort() {
    for (const heading of headings) heading.removeAttribute("aria-sort");
    headings[column].setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    sortRows(table.tBodies[0], column, sign);
    if (table.classList.contains("methods") && isAccuracy(column)) rankRows(table, column);
  }

  headings.forEach((heading, place) => {
    const click = () => {
      const firstSign = isAccuracy(place) ? -1 : 1;
      sign = place === column ? -sign : firstSign;
      column = place;
      sort();
    };
    heading.replaceChildren(element("button", { "data-repeats": "", click }, heading.textContent));
  });
  sort();
  return sort;
}
