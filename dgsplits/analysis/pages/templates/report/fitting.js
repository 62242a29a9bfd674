// A number that is cut off at an edge would still read as a number, so no table of numbers scrolls sideways.

// A table that is too wide first takes the page's width, if it is the methods'. Then each row's entries wrap.
function fitTable(table) {
  const box = table.parentElement;
  const overflows = () => box.scrollWidth > box.clientWidth;
  table.classList.remove("wrapped");
  if (overflows()) table.closest(".results")?.classList.add("wide");
  if (!overflows()) return;
  const titles = [...table.tHead.rows[0].cells].map((cell) => cell.textContent);
  for (const cell of table.querySelectorAll("td")) cell.dataset.title = titles[cell.cellIndex];
  table.classList.add("wrapped");
}

function fitTables() {
  for (const table of document.querySelectorAll(".scroll > table:not(.heatmap):has(thead)")) fitTable(table);
}
