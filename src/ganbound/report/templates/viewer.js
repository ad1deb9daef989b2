// All panes share one scale and one centre, in pixels of the current image's window.
const MAX_SCALE = 64;
// From this scale on, a click or the keyboard can address one pixel, so its outline is drawn.
const MIN_OUTLINE_SCALE = 8;
const PAN_DISTANCE = 32;
// In milliseconds. Under three flashes a second, for photosensitive readers.
const FLICKER_INTERVAL = 500;
// In CSS pixels.
const MIN_PANE_WIDTH = 150, MAX_PANE_SIDE = 560, PANE_GAP = 8;

const getElement = (id) => document.getElementById(id);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const root = getElement("viewer");
const container = getElement("viewer-panes");
const [imageSelect, referenceSelect, rangeSelect] = ["image", "reference", "range"].map((id) => getElement(`viewer-${id}`));
const topLayer = layers.find((layer) => layer.key);
const state = {
  mode: "side",
  // CSS pixels for each pixel of the image, or null to fit the pane.
  scale: null,
  center: null,
  // The pixel whose values are shown. Null for that at the centre.
  cursor: null,
  flickerIndex: 0,
  isPlaying: !matchMedia("(prefers-reduced-motion: reduce)").matches,
  panes: [],
  paneSize: [1, 1],
  updateCount: 0,
};

// Names are only ever set as text, never as markup.
function addElement(parent, tag, properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

// As `mark_name` does.
function addName(parent, name) {
  for (const segment of name.split(/(?<=\/)/)) {
    const element = addElement(parent, "span", { className: "identifier" });
    for (const word of segment.split(/(?<=_)/)) element.append(word, document.createElement("wbr"));
  }
}

function addCaptionedPane(parent, name, remark) {
  const element = addElement(parent, "figure");
  const caption = addElement(element, "figcaption");
  addName(addElement(caption, "b"), name);
  caption.append(" ");
  addElement(caption, "span", { className: "note", textContent: remark });
  return element;
}

const getImage = () => images[imageSelect.selectedIndex];
// The width and height of the window.
const getSize = () => getImage().window.slice(2).toReversed();
const getFitScale = () => Math.min(...getSize().map((side, axis) => state.paneSize[axis] / side));
const getScale = () => state.scale ?? getFitScale();

function listVisibleLayers() {
  const selected = layers.filter((layer) => layer.isSelected && (layer.id !== "truth" || getImage().truth));
  if (state.mode === "side") return selected;
  // The input is of another kind than the outputs, so it is compared only for lack of another.
  const comparable = selected.filter((layer) => layer.id !== "input");
  if (state.mode === "flicker") {
    const available = comparable.filter((layer) => getPictureUri(getImage(), layer));
    return available.length > 1 ? available : selected;
  }
  const others = selected.filter((layer) => layer.id !== referenceSelect.value);
  return others.some((layer) => comparable.includes(layer)) ? others.filter((layer) => comparable.includes(layer)) : others;
}

async function loadPane(image, layer, reference) {
  const picture = await decodePicture(image, layer);
  if (state.mode !== "difference") return { layer, picture, remark: layer.remark };
  if (!picture || !reference) return { layer, picture: null, missingLayer: picture && layers[referenceSelect.selectedIndex] };
  const difference = computeDifference(picture, reference, Number(rangeSelect.value));
  return { layer, ...difference, remark: `mean difference ${difference.mean.toPrecision(3)}` };
}

async function updatePanes() {
  const image = getImage(), updateIndex = ++state.updateCount;
  container.ariaBusy = "true";
  const reference = state.mode === "difference" ? await decodePicture(image, layers[referenceSelect.selectedIndex]) : null;
  const panes = await Promise.all(listVisibleLayers().map((layer) => loadPane(image, layer, reference)));
  if (updateIndex !== state.updateCount) return;
  container.replaceChildren();
  for (const pane of panes) {
    pane.element = addCaptionedPane(container, pane.layer.name, pane.remark);
    const isTruth = (pane.missingLayer || pane.layer).id === "truth";
    const problem = isTruth ? "This input has no true output." : "The page has this output for other inputs only.";
    pane.canvas = pane.picture && addElement(pane.element, "canvas", { role: "img", ariaLabel: pane.layer.name });
    if (!pane.picture) addElement(pane.element, "div", { className: "missing note", textContent: problem });
    pane.readout = addElement(pane.element, "div", { className: "readout note" });
  }
  state.panes = panes;
  for (const button of root.querySelectorAll("[data-mode]")) button.ariaPressed = button.dataset.mode === state.mode;
  for (const controls of root.querySelectorAll("[data-for-mode]")) controls.hidden = controls.dataset.forMode !== state.mode;
  root.querySelector(".color-scale > :last-child").textContent = `${rangeSelect.value} or more`;
  layOutPanes();
  container.ariaBusy = "false";
}

function layOutPanes() {
  const count = state.mode === "flicker" ? 1 : Math.max(1, state.panes.length);
  const totalWidth = container.clientWidth + PANE_GAP, [width, height] = getSize();
  const maxColumnCount = clamp(Math.floor(totalWidth / (MIN_PANE_WIDTH + PANE_GAP)), 1, 5);
  const columnCount = Math.ceil(count / Math.ceil(count / maxColumnCount));
  const paneWidth = clamp(Math.floor(totalWidth / columnCount - PANE_GAP), 1, MAX_PANE_SIDE);
  state.paneSize = [paneWidth, Math.round(clamp(paneWidth * height / width, paneWidth / 3, MAX_PANE_SIDE))];
  container.style.setProperty("--columns", `repeat(${columnCount}, ${paneWidth}px)`);
  container.style.setProperty("--pane-height", `${state.paneSize[1]}px`);
  drawPanes();
}

function drawPanes() {
  const scale = getScale(), size = getSize(), image = getImage();
  state.center = size.map((side, axis) => {
    const margin = Math.min(side, state.paneSize[axis] / scale) / 2;
    return clamp(state.center?.[axis] ?? side / 2, margin, side - margin);
  });
  const pixel = (state.cursor ?? state.center).map((value, axis) => clamp(Math.floor(value), 0, size[axis] - 1));
  state.panes.forEach((pane, index) => {
    pane.element.classList.toggle("inactive", state.mode === "flicker" && index !== state.flickerIndex % state.panes.length);
    if (!pane.picture) return;
    drawPane(pane, scale, pixel);
    pane.readout.textContent = `pixel: ${formatPixel(pane, ...pixel.map((value, axis) => (value + 0.5) / size[axis]))}`;
  });
  container.classList.toggle("flicker", state.mode === "flicker");
  container.classList.toggle("zoomed", scale > getFitScale());
  getElement("viewer-play").ariaPressed = state.isPlaying;
  const [top, left] = image.window, [fullHeight, fullWidth] = image.shape;
  const isWhole = fullWidth === size[0] && fullHeight === size[1];
  const status = [
    `${isWhole ? "" : `${size.join(" × ")} of `}${fullWidth} × ${fullHeight} px`,
    `disagreement ${image.disagreement}`,
    `zoom ${Math.round(100 * scale)}%`,
    `pixel at x ${left + pixel[0]}, y ${top + pixel[1]}`,
  ];
  getElement("viewer-status").textContent = state.panes.length ? status.join(" · ") : "Select further pictures above.";
}

function drawPane({ canvas, picture }, scale, pixel) {
  [canvas.width, canvas.height] = state.paneSize.map((side) => Math.round(side * devicePixelRatio));
  const context = canvas.getContext("2d"), factor = scale * devicePixelRatio, [width, height] = getSize();
  const left = Math.round(canvas.width / 2 - state.center[0] * factor);
  const top = Math.round(canvas.height / 2 - state.center[1] * factor);
  // Enlarged pixels stay squares.
  context.imageSmoothingEnabled = width * factor < picture.canvas.width;
  context.imageSmoothingQuality = "high";
  context.drawImage(picture.canvas, left, top, width * factor, height * factor);
  if (scale < MIN_OUTLINE_SCALE) return;
  context.strokeStyle = "#00e5ff";
  context.strokeRect(left + pixel[0] * factor - 0.5, top + pixel[1] * factor - 0.5, factor + 1, factor + 1);
}

// The point `anchor` of the image stays where it is on the screen.
function setScale(scale, anchor = state.center) {
  const previous = getScale(), fit = getFitScale();
  state.scale = clamp(scale, Math.min(1, fit), Math.max(MAX_SCALE, fit));
  state.center = anchor.map((value, axis) => value + (state.center[axis] - value) * previous / state.scale);
  drawPanes();
}

// Steps are powers of two, at which all pixels are equally wide.
function stepScale(direction, anchor) {
  const round = direction > 0 ? Math.floor : Math.ceil;
  setScale(2 ** (round(Math.log2(getScale())) + direction), anchor);
}

// `distances` are in CSS pixels.
function panView(...distances) {
  state.center = state.center.map((value, axis) => value + distances[axis] / getScale());
  drawPanes();
}

// Moves the inspected pixel, and the view with it, so that the keyboard reaches the edges too.
function moveCursor(...directions) {
  const step = Math.max(1, Math.round(PAN_DISTANCE / getScale())), size = getSize();
  state.cursor = (state.cursor ?? state.center).map((value, axis) => clamp(Math.floor(value) + directions[axis] * step, 0, size[axis] - 1) + 0.5);
  state.center = state.cursor;
  drawPanes();
}

function selectImage(index) {
  imageSelect.selectedIndex = (index + images.length) % images.length;
  state.cursor = null;
  updatePanes();
}

function setMode(mode) {
  Object.assign(state, { mode, flickerIndex: 0 });
  updatePanes();
}

function updateView(changes) {
  Object.assign(state, changes);
  drawPanes();
}

const ACTIONS_BY_KEY = {
  n: () => selectImage(imageSelect.selectedIndex + 1),
  p: () => selectImage(imageSelect.selectedIndex - 1),
  s: () => setMode("side"),
  f: () => setMode("flicker"),
  d: () => setMode("difference"),
  a: () => updateView({ isPlaying: !state.isPlaying }),
  " ": () => updateView({ isPlaying: false, flickerIndex: state.flickerIndex + 1 }),
  "+": () => stepScale(1),
  "=": () => stepScale(1),
  "-": () => stepScale(-1),
  0: () => updateView({ scale: null, cursor: null }),
  1: () => setScale(1),
  arrowleft: () => moveCursor(-1, 0),
  arrowright: () => moveCursor(1, 0),
  arrowup: () => moveCursor(0, -1),
  arrowdown: () => moveCursor(0, 1),
};

// Returns the point of the image under the pointer, or null outside the pictures.
function locatePointer({ target, clientX, clientY }) {
  if (!(target instanceof HTMLCanvasElement)) return null;
  const { x, y, width, height } = target.getBoundingClientRect();
  return [clientX - x - width / 2, clientY - y - height / 2].map((offset, axis) => state.center[axis] + offset / getScale());
}

function addListeners() {
  for (const button of root.querySelectorAll("[data-shortcut]")) button.addEventListener("click", ACTIONS_BY_KEY[button.dataset.shortcut]);
  for (const select of [imageSelect, referenceSelect, rangeSelect]) select.addEventListener("change", updatePanes);
  root.addEventListener("keydown", (event) => {
    const action = ACTIONS_BY_KEY[event.key.toLowerCase()];
    // Controls keep their own keys, and the browser its shortcuts.
    const isReserved = event.target.matches("select") || (event.key === " " && (event.target !== container || state.mode !== "flicker"));
    if (!action || isReserved || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
  });
  let dragPosition = null;
  container.addEventListener("pointerdown", (event) => {
    if (!locatePointer(event)) return;
    dragPosition = [event.clientX, event.clientY];
    event.target.setPointerCapture(event.pointerId);
    updateView({ cursor: locatePointer(event) });
  });
  container.addEventListener("lostpointercapture", () => { dragPosition = null; });
  container.addEventListener("pointermove", (event) => {
    if (!dragPosition) return updateView({ cursor: locatePointer(event) });
    panView(dragPosition[0] - event.clientX, dragPosition[1] - event.clientY);
    dragPosition = [event.clientX, event.clientY];
  });
  container.addEventListener("pointerleave", (event) => event.pointerType === "mouse" && updateView({ cursor: null }));
  container.addEventListener("dblclick", (event) => locatePointer(event) && stepScale(1, locatePointer(event)));
  container.addEventListener("wheel", (event) => {
    // Until the pictures are clicked, the wheel scrolls the page. A touchpad's pinch sets `ctrlKey`.
    if (!locatePointer(event) || !(event.ctrlKey || document.activeElement === container)) return;
    event.preventDefault();
    setScale(getScale() * 2 ** clamp(-event.deltaY / 200, -1, 1), locatePointer(event));
  }, { passive: false });
  addEventListener("resize", layOutPanes);
  setInterval(() => state.mode === "flicker" && state.isPlaying && updateView({ flickerIndex: state.flickerIndex + 1 }), FLICKER_INTERVAL);
}

function addControls() {
  images.forEach((image, index) => imageSelect.add(new Option(`${index + 1}. ${image.name}${image.truth ? " (true pair)" : ""}`)));
  for (const layer of layers) {
    const label = addElement(getElement("viewer-layers"), "label");
    layer.checkbox = addElement(label, "input", { type: "checkbox", checked: layer.isSelected });
    addName(addElement(label, "span"), layer.name);
    layer.checkbox.addEventListener("change", () => {
      layer.isSelected = layer.checkbox.checked;
      updatePanes();
    });
    referenceSelect.add(new Option(layer.name, layer.id));
  }
  referenceSelect.value = images[0].truth ? "truth" : topLayer.id;
}

// Shows the top candidate's output beside that of another criterion's choice.
function showAlternative(element) {
  const layer = layers.find((other) => other.key && other.name === element.dataset.name);
  const image = layer && images.find((other) => getPictureUri(other, layer) && getPictureUri(other, topLayer));
  if (!image) return addElement(element, "p", { className: "note", textContent: "Its outputs could not be read." });
  const shownLayers = layers.filter((other) => (!other.key || other === topLayer || other === layer) && getPictureUri(image, other));
  const row = addElement(element, "div", { className: "panes" });
  for (const shown of shownLayers) {
    const pane = addCaptionedPane(row, shown.name, shown.id === "input" ? image.name : shown.remark);
    addElement(pane, "img", { src: getPictureUri(image, shown), alt: shown.name }).style.aspectRatio = `${image.window[3]} / ${image.window[2]}`;
  }
  addElement(element, "button", { textContent: "Compare these in the viewer" }).addEventListener("click", () => {
    for (const other of layers) other.isSelected = other.checkbox.checked = shownLayers.includes(other);
    selectImage(images.indexOf(image));
    root.scrollIntoView();
    container.focus({ preventScroll: true });
  });
}

addControls();
addListeners();
document.querySelectorAll(".alternative").forEach(showAlternative);
updatePanes();
