"use strict";

const FILTER_FROM_ROWS = 3;

function sortKey(row, column) {
  const cell = row.cells[column];
  if (!cell.classList.contains("number")) return cell.textContent;
  const number = parseFloat(cell.textContent.replaceAll(",", ""));
  return Number.isNaN(number) ? -Number.MAX_VALUE : number;
}

function makeSortable(table, header) {
  const button = document.createElement("button");
  button.append(...header.childNodes);
  header.append(button);
  header.addEventListener("click", () => {
    const sign = header.ariaSort === "ascending" ? -1 : 1;
    for (const other of table.tHead.rows[0].cells) other.ariaSort = null;
    header.ariaSort = sign > 0 ? "ascending" : "descending";
    const rows = [...table.tBodies[0].rows].map((row) => [sortKey(row, header.cellIndex), row]);
    rows.sort(([a], [b]) => sign * (typeof a === "number" ? a - b : a.localeCompare(b, undefined, { numeric: true })));
    table.tBodies[0].append(...rows.map(([, row]) => row));
  });
}

function addFilter(table) {
  const input = Object.assign(document.createElement("input"), { type: "search", placeholder: "Filter rows" });
  input.ariaLabel = input.placeholder;
  input.addEventListener("input", () => {
    const wanted = input.value.toLowerCase();
    for (const row of table.tBodies[0].rows) {
      row.hidden = ![...row.cells].some((cell) => cell.textContent.toLowerCase().includes(wanted));
    }
  });
  table.parentElement.before(input);
}

for (const table of document.querySelectorAll(".varimp table")) {
  for (const header of table.tHead.rows[0].cells) if (header.textContent) makeSortable(table, header);
  if (table.tBodies[0].rows.length >= FILTER_FROM_ROWS) addFilter(table);
}
