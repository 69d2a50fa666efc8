// Search, sort and download the pairs. The table renders only its first rows, so that it stays fast.
// A pair is an index into each array of `columns`, and a variable is an index into `names`.

const { names, sinSetNames, pageSize, encodedColumns } = JSON.parse(getElement("pair-data").textContent);
const ROW_INCREMENT = 4 * pageSize;
const MIN_LOG10_P = -300;
const pairCount = names.length * (names.length - 1) / 2;
const columns = Object.fromEntries(
  Object.entries(encodedColumns).map(([name, base64]) => [name, decodeColumn(base64)]),
);
const [firstVariable, secondVariable] = listPairVariables();
const lowerCaseNames = names.map(name => name.toLowerCase());
const nameRanks = rankNames();
const state = { sortColumn: null, sortDirection: 1, matchingPairs: [], rowLimit: 0 };

/** Decode a column that has either one byte or one single-precision float for each pair. */
function decodeColumn(base64) {
  const binary = atob(base64);
  const bytes = new Uint8Array(binary.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = binary.charCodeAt(i);
  return bytes.length === pairCount ? bytes : new Float32Array(bytes.buffer);
}

function listPairVariables() {
  const first = new Uint16Array(pairCount);
  const second = new Uint16Array(pairCount);
  let pair = 0;
  for (let i = 0; i < names.length; i++) {
    for (let j = i + 1; j < names.length; j++) {
      first[pair] = i;
      second[pair] = j;
      pair++;
    }
  }
  return [first, second];
}

/** Return each variable's position in natural order, in which "x2" precedes "x10". */
function rankNames() {
  const ranks = [];
  [...names.keys()]
    .sort((i, j) => names[i].localeCompare(names[j], undefined, { numeric: true }))
    .forEach((variable, rank) => ranks[variable] = rank);
  return ranks;
}

function getHighlightedVariable() {
  const { value } = getElement("variable");
  return value === "" ? null : Number(value);
}

/** Return, for each search term, whether each variable's name contains it. */
function matchSearchTerms() {
  const query = getElement("search").value.trim().toLowerCase();
  const isSingleName = lowerCaseNames.some(name => name.includes(query));
  const terms = isSingleName ? [query] : query.split(/\s+(?:–|--?)\s+|\s*,\s*|\s+/).filter(Boolean);
  return terms.map(term => lowerCaseNames.map(name => name.includes(term)));
}

function filterPairs() {
  const isSelectedOnly = getElement("selected-only").checked;
  const variable = getHighlightedVariable();
  const termMatches = matchSearchTerms();
  const pairs = [];
  for (let pair = 0; pair < pairCount; pair++) {
    const a = firstVariable[pair];
    const b = secondVariable[pair];
    if (isSelectedOnly && !columns.selected[pair]) continue;
    if (variable !== null && a !== variable && b !== variable) continue;
    if (termMatches.every(isMatch => isMatch[a] || isMatch[b])) pairs.push(pair);
  }
  return pairs;
}

/** Return the function from a pair to its sort key. By default, selected pairs come first. */
function getSortKey(column) {
  switch (column) {
    case null:
      return pair => -columns.selected[pair];
    case "name":
      return pair => nameRanks[firstVariable[pair]] * names.length + nameRanks[secondVariable[pair]];
    case "estimate":
      return pair => -Math.abs(columns.estimate?.[pair] ?? 0);
    case "score":
      return pair => -columns.score[pair];
    default:
      return pair => columns[column][pair];
  }
}

function updateView() {
  const getKey = getSortKey(state.sortColumn);
  const getTieBreaker = getSortKey("log10_p" in columns ? "log10_p" : "estimate");
  state.matchingPairs = filterPairs().sort(
    (x, y) => state.sortDirection * (getKey(x) - getKey(y)) || getTieBreaker(x) - getTieBreaker(y),
  );
  const selectedCount = state.matchingPairs.filter(pair => columns.selected[pair]).length;
  state.rowLimit = Math.min(selectedCount, ROW_INCREMENT) + pageSize;
  renderTable();
  highlightNeighbourhood(getHighlightedVariable());
}

function formatNumber(value) {
  return value.toFixed(3).replace("-", "−");
}

function formatPValue(log10P) {
  if (log10P <= MIN_LOG10_P) return `< 1e${MIN_LOG10_P}`;
  const rounded = Number((10 ** log10P).toPrecision(2));
  return rounded < 1e-4 ? rounded.toExponential() : String(rounded);
}

/** Build the same cells as selection.html.j2. */
function createRow(pair) {
  const values = Object.fromEntries(
    Object.entries(columns).map(([name, column]) => [name, column[pair]]),
  );
  const row = createElement("tr");
  const appendCell = (text, properties) => row.append(createElement("td", properties, text));
  if (values.selected) row.className = `selected ${values.estimate < 0 ? "negative" : "positive"}`;
  appendCell(`${names[firstVariable[pair]]} – ${names[secondVariable[pair]]}`, { className: "text" });
  if ("estimate" in values) {
    const { estimate, lower = estimate, upper = estimate } = values;
    const style = `--estimate:${estimate};--lower:${lower};--upper:${upper}`;
    appendCell("", { className: "interval-plot", style });
    appendCell(formatNumber(estimate));
  }
  if ("lower" in values) {
    const interval = `${formatNumber(values.lower)} to ${formatNumber(values.upper)}`;
    appendCell(interval, { className: "interval" });
  }
  for (const name of ["log10_p", "log10_adjusted"]) {
    if (name in values) appendCell(formatPValue(values[name]));
  }
  if ("score" in values) appendCell(formatNumber(values.score));
  if ("set" in values) appendCell("SIN"[values.set], { title: sinSetNames[values.set] });
  return row;
}

function renderTable() {
  const visiblePairs = state.matchingPairs.slice(0, state.rowLimit);
  const matchCount = state.matchingPairs.length;
  getElement("pairs").tBodies[0].replaceChildren(...visiblePairs.map(createRow));
  const counts = `${visiblePairs.length.toLocaleString("en")} of ${matchCount.toLocaleString("en")}`;
  const noun = matchCount < pairCount ? "matching pairs" : "pairs";
  getElement("row-count").textContent = `The table shows ${counts} ${noun}.`;
  getElement("show-more").hidden = visiblePairs.length === matchCount;
}

/** Fade everything but `variable`, its edges and its neighbours. With null, fade nothing. */
function highlightNeighbourhood(variable) {
  const neighbourhood = new Set([variable]);
  for (const edge of document.querySelectorAll("#graph .edge")) {
    const endpoints = edge.dataset.endpoints.split(" ").map(Number);
    const isIncident = endpoints.includes(variable);
    if (isIncident) endpoints.forEach(endpoint => neighbourhood.add(endpoint));
    edge.classList.toggle("faded", variable !== null && !isIncident);
  }
  for (const node of document.querySelectorAll("#graph .node")) {
    const nodeVariable = Number(node.dataset.variable);
    node.classList.toggle("faded", variable !== null && !neighbourhood.has(nodeVariable));
    node.classList.toggle("highlighted", nodeVariable === variable);
  }
}

function scrollToHighlightedNode() {
  const nodeBox = document.querySelector("#graph .highlighted")?.getBoundingClientRect();
  if (!nodeBox) return;
  const viewport = getElement("graph").parentElement;
  const { x, y, width, height } = viewport.getBoundingClientRect();
  viewport.scrollBy(nodeBox.x - x - width / 2, nodeBox.y - y - height / 2);
}

function toggleHighlightedVariable(event) {
  const variable = event.target.closest(".node")?.dataset.variable ?? "";
  getElement("variable").value = variable === getElement("variable").value ? "" : variable;
  updateView();
}

function sortByHeader(header) {
  const column = header.dataset.sort;
  state.sortDirection = state.sortColumn === column ? -state.sortDirection : 1;
  state.sortColumn = column;
  const hasNegatedKey = column === "estimate" || column === "score";
  const isDescending = hasNegatedKey ? state.sortDirection > 0 : state.sortDirection < 0;
  document.querySelector("[aria-sort]")?.removeAttribute("aria-sort");
  header.ariaSort = isDescending ? "descending" : "ascending";
  updateView();
}

function formatCsvValue(column, value) {
  if (column === "set") return sinSetNames[value];
  if (column === "selected") return value ? "True" : "False";
  return Number(value.toPrecision(6));
}

function downloadPairs() {
  const quotedNames = names.map(formatCsvCell);
  const columnNames = Object.keys(columns);
  const rows = state.matchingPairs.map(pair => [
    quotedNames[firstVariable[pair]],
    quotedNames[secondVariable[pair]],
    ...columnNames.map(column => formatCsvValue(column, columns[column][pair])),
  ]);
  saveFile("pairs.csv", [["a", "b", ...columnNames], ...rows].join("\n") + "\n");
}

getElement("variable").append(...names.map((name, variable) => new Option(name, variable)));
for (const id of ["search", "variable", "selected-only"]) {
  getElement(id).addEventListener("input", updateView);
}
getElement("variable").addEventListener("input", scrollToHighlightedNode);
getElement("graph").addEventListener("click", toggleHighlightedVariable);
getElement("download").addEventListener("click", downloadPairs);
getElement("show-more").addEventListener("click", () => {
  state.rowLimit += ROW_INCREMENT;
  renderTable();
});
for (const header of document.querySelectorAll("th[data-sort]")) {
  header.replaceChildren(createElement("button", { type: "button" }, header.textContent));
  header.addEventListener("click", () => sortByHeader(header));
}
updateView();
