for (const heading of document.querySelectorAll("th")) {
  heading.addEventListener("click", () => {
    const body = heading.closest("table").tBodies[0];
    const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    for (const other of heading.parentNode.children) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    const compare = (a, b) => {
      // Empty cells go last, whichever the direction.
      if (!a.textContent || !b.textContent) return !a.textContent - !b.textContent;
      if (heading.classList.contains("number")) return sign * (a.dataset.order - b.dataset.order);
      return sign * a.textContent.localeCompare(b.textContent, undefined, { numeric: true });
    };
    const column = heading.cellIndex;
    body.append(...[...body.rows].sort((a, b) => compare(a.cells[column], b.cells[column])));
  });
}
