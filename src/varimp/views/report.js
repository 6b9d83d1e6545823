"use strict";

const FILTER_FROM_ROWS = 8;
const FOLDED_FILTER_FROM_ROWS = 3;

function plain(text) {
  return text.trim().replaceAll(/\s+/g, " ").toLowerCase();
}

// Blank cells go last, whichever way the others go.
function sortRows(table, header, sign) {
  const isNumber = header.classList.contains("number");
  const keyed = [...table.tBodies[0].rows].map((row) => {
    const cell = row.cells[header.cellIndex];
    return { row, key: isNumber ? parseFloat(cell.dataset.value) : cell.textContent };
  });
  const isBlank = ({ key }) => key === "" || Number.isNaN(key);
  const compare = isNumber ? (a, b) => a - b : new Intl.Collator(undefined, { numeric: true }).compare;
  const filled = keyed.filter((one) => !isBlank(one)).sort((a, b) => sign * compare(a.key, b.key));
  for (const { row } of [...filled, ...keyed.filter(isBlank)]) table.tBodies[0].append(row);
}

function makeSortable(table, header) {
  const button = document.createElement("button");
  button.append(...header.childNodes);
  header.append(button);
  header.addEventListener("click", () => {
    const startsFalling = header.classList.contains("number") && header.textContent !== "rank";
    const falls = header.ariaSort ? header.ariaSort === "ascending" : startsFalling;
    for (const other of table.tHead.rows[0].cells) other.ariaSort = null;
    header.ariaSort = falls ? "descending" : "ascending";
    sortRows(table, header, falls ? -1 : 1);
  });
}

function addFilter(table) {
  const rows = [...table.tBodies[0].rows];
  const input = Object.assign(document.createElement("input"), { type: "search", placeholder: "Filter rows" });
  const count = Object.assign(document.createElement("span"), { role: "status", className: "note" });
  const box = Object.assign(document.createElement("div"), { className: "filter" });
  input.ariaLabel = input.placeholder;
  const apply = () => {
    const wanted = plain(input.value);
    for (const row of rows) row.hidden = ![...row.cells].some((cell) => plain(cell.textContent).includes(wanted));
    count.textContent = wanted ? `${rows.filter((row) => !row.hidden).length} of ${rows.length} rows match` : "";
  };
  input.addEventListener("input", apply);
  // After Back, a browser refills the box without an input event, and may do so just after pageshow.
  addEventListener("pageshow", () => setTimeout(apply));
  box.append(input, count);
  table.parentElement.before(box);
}

function labelCells(table) {
  const titles = [...table.tHead.rows[0].cells].map((cell) => cell.textContent);
  for (const cell of table.tBodies[0].querySelectorAll("td + td")) cell.dataset.label = titles[cell.cellIndex];
}

for (const table of document.querySelectorAll(".varimp table")) {
  if (table.classList.contains("wide")) labelCells(table);
  for (const header of table.querySelectorAll("th")) makeSortable(table, header);
  const fewest = table.closest("details") ? FOLDED_FILTER_FROM_ROWS : FILTER_FROM_ROWS;
  if (table.tBodies[0].rows.length >= fewest) addFilter(table);
}

addEventListener("beforeprint", () => {
  const closed = document.querySelectorAll(".varimp details:not([open])");
  for (const details of closed) details.open = true;
  addEventListener("afterprint", () => closed.forEach((details) => (details.open = false)), { once: true });
});
