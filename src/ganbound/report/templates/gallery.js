// Only one page of rows is in the document, so ten thousand images cost no more than a few.
const PAGE_SIZE = 20;
const LISTED_METRICS = ["estimate", "bound", "anomaly", "mismatch"];
const SORT_KEYS = ["flagged", ...LISTED_METRICS, "novelty", "name"];
// An image without a value sorts as the worst.
const MISSING_SORT_VALUE = Number.MAX_VALUE;

const getElement = (id) => document.getElementById(id);
const { rows, curveCandidates, flaggedCount, tileSize } = JSON.parse(getElement("gallery-data").textContent);
const images = rows.map(([name, estimate, bound, mismatch, novelty, anomaly, defects, flagged, box, bestCandidate, curve, picture]) => (
  { name, estimate, bound, mismatch, novelty, anomaly, defects, flagged, box, bestCandidate, curve, picture }
));
const state = { sortKey: flaggedCount ? "flagged" : "estimate", isReversed: false, pageIndex: 0 };

// Names are only ever set as text, never as markup.
function appendElement(parent, tag, properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

function appendSvgElement(parent, tag, attributes) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return parent.appendChild(element);
}

function drawCurve(cell, { curve, bestCandidate }) {
  const maxValue = Math.max(...curve) || 1;
  const points = curve.map((value, index) => [5 + 140 * index / (curve.length - 1 || 1), 52 - 47 * value / maxValue]);
  const chart = appendSvgElement(cell, "svg", { viewBox: "0 0 150 54" });
  appendSvgElement(chart, "polyline", { points: points.join(" "), fill: "none", stroke: "#1f5fa8" });
  const [cx, cy] = points[curveCandidates.indexOf(bestCandidate)] ?? [];
  if (cx) appendSvgElement(chart, "circle", { cx, cy, r: 3.5, fill: "#1d7a46" });
}

// The box is drawn on the input and on the output.
function appendPicture(cell, { name, picture, box }) {
  const frame = appendElement(cell, "div", { className: "picture" });
  appendElement(frame, "img", { src: picture, alt: name });
  if (!box) return;
  const [left, top, right, bottom] = box;
  for (const offset of [0, tileSize]) {
    const { style } = appendElement(frame, "span", { className: "anomaly-box" });
    Object.assign(style, { left: `${offset + left}px`, top: `${top}px`, width: `${right - left}px`, height: `${bottom - top}px` });
  }
}

function appendRow(tableBody, image) {
  const row = appendElement(tableBody, "tr");
  const pictureCell = appendElement(row, "td", { className: "note" });
  if (image.picture) appendPicture(pictureCell, image);
  else pictureCell.textContent = "Only the first images of each sort order have pictures.";
  const metricsCell = appendElement(row, "td", { className: "name" });
  appendElement(metricsCell, "b", { textContent: image.name });
  for (const metric of LISTED_METRICS) {
    appendElement(metricsCell, "div", { className: metric, textContent: `${metric} ${image[metric]?.toPrecision(3) ?? "–"}` });
  }
  const warnings = [image.flagged && "flagged", ...image.defects, image.novelty > 1 && "unlike the source images"];
  for (const textContent of warnings.filter(Boolean)) appendElement(metricsCell, "div", { className: "flag", textContent });
  const curveCell = appendElement(row, "td", { className: "name" });
  if (image.curve.length) drawCurve(curveCell, image);
  if (image.bestCandidate) appendElement(curveCell, "div", { textContent: `best for this image: ${image.bestCandidate}` });
}

// Worst first. Of equal images, those with a picture come first.
function compareImages(first, second) {
  const key = state.sortKey;
  if (key === "name") return first.name < second.name ? -1 : 1;
  return (second[key] ?? MISSING_SORT_VALUE) - (first[key] ?? MISSING_SORT_VALUE) || !first.picture - !second.picture;
}

function renderPage() {
  const query = getElement("filter").value.toLowerCase();
  const matches = images.filter(({ name }) => name.toLowerCase().includes(query)).sort(compareImages);
  if (state.isReversed) matches.reverse();
  const start = state.pageIndex * PAGE_SIZE;
  const end = Math.min(start + PAGE_SIZE, matches.length);
  const tableBody = getElement("gallery").tBodies[0];
  tableBody.replaceChildren();
  for (const image of matches.slice(start, end)) appendRow(tableBody, image);
  getElement("page-range").textContent = matches.length ? `${start + 1}–${end} of ${matches.length}` : "none";
  getElement("previous").disabled = start === 0;
  getElement("next").disabled = end === matches.length;
  for (const button of document.querySelectorAll("[data-key]")) {
    const isActive = button.dataset.key === state.sortKey;
    button.setAttribute("aria-pressed", isActive);
    button.textContent = button.dataset.key + (isActive ? (state.isReversed ? " ↑" : " ↓") : "");
  }
}

function updateState(changes) {
  Object.assign(state, { pageIndex: 0 }, changes);
  renderPage();
}

for (const sortKey of SORT_KEYS) {
  const onclick = () => updateState({ sortKey, isReversed: state.sortKey === sortKey && !state.isReversed });
  appendElement(getElement("orders"), "button", { onclick }).dataset.key = sortKey;
}
getElement("previous").onclick = () => updateState({ pageIndex: state.pageIndex - 1 });
getElement("next").onclick = () => updateState({ pageIndex: state.pageIndex + 1 });
getElement("filter").oninput = () => updateState({});
renderPage();
