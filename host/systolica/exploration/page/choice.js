// The chosen point: its figures, its configuration, and its row of the table.

const KINDS = { front: "On the front", beaten: "Beaten", over_budget: "Over budget", invalid: "Invalid", failed: "Failed" };
const [headingRow, ...rows] = element("points").rows;
const tableFrame = element("points").parentElement;
let chosen = null;

const fileName = (point) => `point-${point.number}.toml`;

function showFigures(row) {
  const facts = [...row.cells].slice(1).filter((cell) => cell.textContent).flatMap((cell) => [
    make("dt", {}, cell.matches(".remark") ? "Remark" : headingRow.cells[cell.cellIndex].textContent),
    make("dd", {}, cell.textContent),
  ]);
  element("figures").replaceChildren(...facts);
}

// Scrolls the table, but not the page, which would take the chart out of sight.
function reveal(row) {
  const above = row.offsetTop - headingRow.offsetHeight;
  const below = row.offsetTop + row.offsetHeight - tableFrame.clientHeight;
  tableFrame.scrollTop = Math.min(above, Math.max(below, tableFrame.scrollTop));
}

// Announces a "choice". A number that no point has changes nothing.
function choose(number) {
  const point = data.points[number - 1], row = rows[number - 1];
  if (!point || point === chosen) return;
  rows[chosen?.number - 1]?.removeAttribute("aria-current");
  chosen = point;
  row.setAttribute("aria-current", "true");
  reveal(row);
  showFigures(row);
  element("number").value = number;
  element("kind").replaceChildren(make("span", { className: "unseen" }, `${point.name}: `), KINDS[point.kind]);
  element("configuration").hidden = point.toml === null;
  element("options").replaceChildren(...point.options.flatMap((option) => [" ", make("span", {}, option)]).slice(1));
  element("toml").textContent = data.toml.start + point.toml + data.toml.end;
  element("save").textContent = `Save ${fileName(point)}`;
  dispatchEvent(new Event("choice"));
}

// Does what `actions` has for a key, unless the key is one of the browser's shortcuts.
function onKeys(target, actions) {
  target.addEventListener("keydown", (event) => {
    if (!actions[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    actions[event.key]();
  });
}

const chooseLinked = () => choose(Number(location.hash.replace("#point-", "")));
addEventListener("hashchange", chooseLinked);
element("number").addEventListener("input", ({ target }) => choose(target.valueAsNumber));
element("points").addEventListener("click", ({ target }) => choose(target.closest("tr")?.rowIndex));
onKeys(tableFrame, {
  ArrowUp: () => choose(chosen.number - 1),
  ArrowDown: () => choose(chosen.number + 1),
  Home: () => choose(1),
  End: () => choose(rows.length),
});
element("save").addEventListener("click", () => {
  const href = `data:application/toml,${encodeURIComponent(element("toml").textContent)}`;
  make("a", { href, download: fileName(chosen) }).click();
});

choose(data.first);
tableFrame.scrollTop = 0;
chooseLinked();
