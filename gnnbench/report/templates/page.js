const isEmpty = (cell) => !cell.textContent || cell.dataset.order === "None";

for (const heading of document.querySelectorAll("th")) {
  heading.addEventListener("click", () => {
    const body = heading.closest("table").tBodies[0];
    const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    for (const other of heading.parentNode.children) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    const compare = (a, b) => {
      // Cells without a value go last, whichever the direction.
      if (isEmpty(a) || isEmpty(b)) return isEmpty(a) - isEmpty(b);
      if (heading.classList.contains("number")) return sign * (a.dataset.order - b.dataset.order);
      return sign * a.textContent.localeCompare(b.textContent, undefined, { numeric: true });
    };
    const column = heading.cellIndex;
    body.append(...[...body.rows].sort((a, b) => compare(a.cells[column], b.cells[column])));
  });
}

// The files are made here, since a second copy of each chart would double the size of the page.
for (const link of document.querySelectorAll("figure a[download]")) {
  const svg = new XMLSerializer().serializeToString(link.closest("figure").querySelector("svg"));
  link.href = URL.createObjectURL(new Blob([svg], { type: "image/svg+xml" }));
  link.hidden = false;
}
