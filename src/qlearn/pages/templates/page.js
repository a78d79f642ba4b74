// A table that is too wide for the screen becomes a card for each row, so no column is out of sight.
function fitTables() {
  for (const table of document.querySelectorAll("table")) {
    table.classList.remove("stacked");
    if (table.parentElement.scrollWidth <= table.parentElement.clientWidth) continue;
    const [header, ...rows] = table.rows;
    for (const cell of rows.flatMap((row) => [...row.cells])) {
      cell.dataset.label = header.cells[cell.cellIndex]?.textContent ?? "";
    }
    header.className = "header";
    table.classList.add("stacked");
  }
}
fitTables();
addEventListener("resize", fitTables);
