// Makes each labelled column of the ranking table sortable.
const table = document.querySelector("table.ranking");
const headings = [...table.tHead.rows[0].cells];
const rowsByRank = [...table.tBodies[0].rows];
const collator = new Intl.Collator("en", { numeric: true });

function sortRows(heading) {
  const direction = heading.ariaSort === "ascending" ? -1 : 1;
  const getCell = (row) => row.cells[heading.cellIndex];
  const isNumeric = rowsByRank.some((row) => "value" in getCell(row).dataset);
  const compareCells = (first, second) => {
    if (!isNumeric) return direction * collator.compare(first.textContent, second.textContent);
    // A missing value comes last in both directions.
    const [a, b] = [first, second].map((cell) => direction * cell.dataset.value);
    return Number.isNaN(a) - Number.isNaN(b) || a - b || 0;
  };
  table.tBodies[0].append(...rowsByRank.toSorted((a, b) => compareCells(getCell(a), getCell(b))));
  for (const other of headings) other.ariaSort = null;
  heading.ariaSort = direction > 0 ? "ascending" : "descending";
}

for (const heading of headings.filter((cell) => cell.textContent)) {
  const button = Object.assign(document.createElement("button"), { textContent: heading.textContent });
  button.addEventListener("click", () => sortRows(heading));
  heading.replaceChildren(button);
}
headings[0].ariaSort = "ascending";
