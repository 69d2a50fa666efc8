// The report's save buttons, collapsed tables and explorer. It needs saving.js.

const Z_95 = 1.96;
const MAX_DECIMALS = 8;
const DEFAULT_DECIMALS = 3;

/** Resolve to the text that `base64` holds in gzip format. */
function decompressText(base64) {
  const bytes = Uint8Array.from(atob(base64), character => character.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Response(stream).text();
}

async function saveItem(button) {
  const { save: fileName, gzip } = button.dataset;
  if (gzip) {
    saveFile(fileName, await decompressText(gzip));
  } else {
    saveFile(fileName, button.closest("figure").querySelector("img").src);
  }
}

function expandLinkTarget() {
  const target = getElement(decodeURIComponent(location.hash.slice(1)));
  if (target?.matches("details")) target.open = true;
}

function expandAllTables() {
  for (const details of document.querySelectorAll(".collapsible")) details.open = true;
}

/**
 * Replace the options of a <select> with [text, index] pairs, and return the selected index.
 * The selection is preserved if a new option has the same text.
 */
function setOptions(selectId, entries) {
  const select = getElement(selectId);
  const previousText = select.selectedOptions[0]?.text;
  select.replaceChildren(
    ...entries.map(([text, index]) => new Option(text, index, false, text === previousText)),
  );
  return Number(select.value);
}

/** Return "value ± standardError", rounded to the first significant digit of the error. */
function formatWithError(value, standardError) {
  let decimals = DEFAULT_DECIMALS;
  if (standardError > 0) {
    decimals = Math.min(MAX_DECIMALS, Math.max(1, -Math.floor(Math.log10(standardError * 1.05))));
  }
  const numbers = standardError === null ? [value] : [value, standardError];
  return numbers.map(number => number.toFixed(decimals)).join("\u00a0±\u00a0").replace("-", "−");
}

function hasOmittedReplicates({ replicatesUsed, replicates }) {
  return replicatesUsed < replicates;
}

/** Return a ranking row's estimate, followed by a count such as "(1 of 20)" if replicates were omitted. */
function formatEstimate(row) {
  const text = formatWithError(row.estimate, row.se);
  if (!hasOmittedReplicates(row)) return text;
  return `${text} (${row.replicatesUsed.toLocaleString("en")} of ${row.replicates.toLocaleString("en")})`;
}

/** Show the ranking that the controls select from `experiment`, which explorer.py encodes. */
function updateExplorer(experiment) {
  const { columns } = experiment;
  const measureIndex = setOptions("measure", experiment.measures.map(({ label }, index) => [label, index]));
  const measure = experiment.measures[measureIndex];
  const measureRows = [...columns.measure.keys()].filter(row => columns.measure[row] === measureIndex);
  const settingIndices = [...new Set(measureRows.map(row => columns.setting[row]))];
  const settingIndex = setOptions("setting", settingIndices.map(index => [experiment.settings[index], index]));
  const rows = measureRows.filter(row => columns.setting[row] === settingIndex);

  const direction = measure.isHigherBetter ? -1 : 1;
  const ranking = rows
    .map(row => ({
      procedure: experiment.procedures[columns.procedure[row]],
      estimate: columns.estimate[row],
      se: columns.se[row],
      replicates: columns.replicates[row],
      replicatesUsed: columns.replicatesUsed[row],
      verdict: columns.verdict[row],
    }))
    .sort((first, second) => direction * (first.estimate - second.estimate));
  const alpha = measure.isErrorRate ? columns.alpha[rows[0]] : null;
  drawRanking(ranking, alpha, experiment.verdictLabels);
  getElement("save-ranking").onclick = () => saveRanking(ranking);

  const order = measure.isHigherBetter ? "highest" : "lowest";
  const sentences = [
    `${measure.label} at ${experiment.settings[settingIndex]}, ${order} first. Bars are 95% intervals.`,
  ];
  if (alpha) sentences.push("The dashed line is α.");
  if (ranking.some(hasOmittedReplicates)) {
    sentences.push("An estimate followed by (k of N) uses k of the N replicates; in the others, the fit failed or the measure is undefined.");
  }
  if (experiment.isTruncated) sentences.push("This experiment is too large for the page to include all its estimates.");
  getElement("ranking-caption").textContent = sentences.join(" ");
}

function getInterval({ estimate, se }) {
  const halfWidth = Z_95 * (se ?? 0);
  return [estimate - halfWidth, estimate + halfWidth];
}

/** Fill the explorer's table. Unless `alpha` is null, a dashed line marks it. */
function drawRanking(ranking, alpha, verdictLabels) {
  const plottedValues = [0, alpha ?? 0, ...ranking.flatMap(getInterval)];
  const axisMin = ranking.some(row => row.estimate < 0) ? Math.min(...plottedValues) : 0;
  const axisMax = Math.max(...plottedValues) || 1;
  const toPercent = value => `${100 * Math.max(0, value - axisMin) / (axisMax - axisMin)}%`;

  function createMark(className, start, end = start) {
    return createElement("i", { className, style: `left:${toPercent(start)};right:calc(100% - ${toPercent(end)})` });
  }

  function createRow(row) {
    const marks = [createMark("interval", ...getInterval(row)), createMark("dot", row.estimate)];
    if (alpha) marks.unshift(createMark("alpha-line", alpha));
    return createElement("tr", {},
      createElement("td", { className: "text" }, row.procedure),
      createElement("td", { className: "plot" }, createElement("div", {}, ...marks)),
      createElement("td", {}, formatEstimate(row)),
      createElement("td", { className: "desktop-only" }, row.replicates.toLocaleString("en")),
      createElement("td", {}, verdictLabels[row.verdict] ?? "–"),
    );
  }

  const axisLabels = [axisMin, axisMax].map(limit => createElement("span", {}, String(Number(limit.toPrecision(3)))));
  document.querySelector("#ranking th.plot").replaceChildren(createElement("div", {}, ...axisLabels));
  getElement("ranking").tBodies[0].replaceChildren(...ranking.map(createRow));
}

function saveRanking(ranking) {
  const header = ["procedure", "estimate", "se", "replicates", "promise", "replicates_used"];
  const lines = ranking.map(row => [row.procedure, row.estimate, row.se, row.replicates, row.verdict, row.replicatesUsed].map(formatCsvCell));
  saveFile("ranking.csv", [header, ...lines].join("\n") + "\n");
}

async function initializeExplorer() {
  const controls = getElement("explorer-controls");
  const experiments = JSON.parse(await decompressText(controls.dataset.gzip));
  if (!experiments.length) return;
  setOptions("experiment", experiments.map(({ name, title }, index) => [title === name ? name : `${name}: ${title}`, index]));
  controls.oninput = () => updateExplorer(experiments[getElement("experiment").value]);
  getElement("ranking").hidden = false;
  updateExplorer(experiments[0]);
}

for (const button of document.querySelectorAll("[data-save]")) button.onclick = () => saveItem(button);
addEventListener("hashchange", expandLinkTarget);
addEventListener("beforeprint", expandAllTables);
expandLinkTarget();
initializeExplorer();
