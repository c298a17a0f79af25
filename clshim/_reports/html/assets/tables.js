// Sorts a table by the column whose heading is pressed: figures largest first, and text in order.

const collator = new Intl.Collator("en", { numeric: true });

function sortBy(heading) {
  const isNumber = heading.classList.contains("number");
  const descending = heading.ariaSort ? heading.ariaSort === "ascending" : isNumber;
  for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
  heading.ariaSort = descending ? "descending" : "ascending";

  const compare = (a, b) => (isNumber ? a.dataset.value - b.dataset.value : collator.compare(a.textContent, b.textContent));
  const cell = (row) => row.cells[heading.cellIndex];
  const [body] = heading.closest("table").tBodies;
  body.append(...[...body.rows].sort((a, b) => compare(cell(a), cell(b)) * (descending ? -1 : 1)));
}
