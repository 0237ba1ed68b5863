// Displays the steps that explain.py has computed. player.py defines their format.
"use strict";

const STEP_MILLISECONDS = 1500;
const MIN_SCALE = 0.02;
const MAX_SCALE = 8;
const MAX_FIT_SCALE = 1.6; // a graph of three nodes need not fill the screen
const BUTTON_ZOOM_FACTOR = 1.3;
const WHEEL_ZOOM_FACTOR = 1.15;

const getElement = (id) => document.getElementById(id);
const { steps } = JSON.parse(getElement("data").textContent);
const player = getElement("player");
const svg = document.querySelector("#viewport svg");
let stepIndex = 0;
let playbackTimer = null;

// ---- Rendering a step ----

function createElement(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children); // strings become text, never markup
  return element;
}

function createCard({ role, formula, category, grid, shape, exact }) {
  const createRow = (cells) => createElement("tr", "", ...cells.map((cell) => createElement("td", "", cell)));
  const table = createElement("table", grid.flat().length === 1 ? "scalar" : "", ...grid.map(createRow));
  if (exact) table.title = exact;
  return createElement(
    "div",
    `card ${category}`,
    createElement("div", "role", role),
    createElement("div", "formula", formula),
    table,
    createElement("div", "shape", shape ?? ""),
  );
}

function createRowItem(item) {
  if (typeof item !== "string") return createCard(item);
  return createElement("span", item.length > 1 ? "note" : "operator", item);
}

function renderPanel(step) {
  getElement("phase").textContent = step.phase;
  getElement("title").textContent = step.title;
  getElement("rows").replaceChildren(...step.rows.map((row) => createElement("div", "row", ...row.map(createRowItem))));
}

// Set `className` on the nodes and edges that `targetClasses` identify, and clear it on all others.
function assignClass(className, targetClasses) {
  for (const element of svg.querySelectorAll(`.${className}`)) element.classList.remove(className);
  for (const targetClass of targetClasses) svg.querySelector(`.${targetClass}`).classList.add(className);
}

function collectField(field, stepCount = steps.length) {
  return steps.slice(0, stepCount).flatMap((step) => step[field] ?? []);
}

function showStep(index) {
  stepIndex = Math.max(0, Math.min(steps.length - 1, index));
  const step = steps[stepIndex];
  const highlightedNodes = step.highlighted_nodes ?? [];
  const propagatedEdges = collectField("propagated_edges", stepIndex + 1);
  const edgeCount = collectField("propagated_edges").length;
  assignClass("computed", collectField("computed_nodes", stepIndex + 1));
  assignClass("completed", collectField("completed_nodes", stepIndex + 1));
  assignClass("propagated", propagatedEdges);
  assignClass("highlighted", [...highlightedNodes, ...(step.highlighted_edges ?? [])]);
  renderPanel(step);
  player.className = step.phase;
  getElement("slider").value = stepIndex;
  getElement("counter").textContent = `${propagatedEdges.length} of ${edgeCount} contributions, one per edge`;
  getElement("back").ariaDisabled = stepIndex === 0;
  getElement("next").ariaDisabled = stepIndex === steps.length - 1;
  if (highlightedNodes.length) panToNode(highlightedNodes.at(-1));
}

// ---- Playback ----

function pausePlayback() {
  clearInterval(playbackTimer);
  playbackTimer = null;
  getElement("play").textContent = "Play";
}

function seekToStep(index) {
  pausePlayback();
  showStep(index);
}

function advancePlayback() {
  showStep((stepIndex + 1) % steps.length);
  if (stepIndex === steps.length - 1) pausePlayback();
}

function togglePlayback() {
  if (playbackTimer) return pausePlayback();
  getElement("play").textContent = "Pause";
  playbackTimer = setInterval(advancePlayback, STEP_MILLISECONDS);
  advancePlayback();
}

// ---- Pan and zoom ----

const viewBox = svg.viewBox.baseVal;
const graphBounds = { x: viewBox.x, y: viewBox.y, width: viewBox.width, height: viewBox.height };
const toGraphCoordinates = (x, y) => new DOMPoint(x, y).matrixTransform(svg.getScreenCTM().inverse());

function fitGraph() {
  Object.assign(viewBox, graphBounds);
  const scale = svg.getScreenCTM()?.a;
  if (scale > MAX_FIT_SCALE) zoomView(MAX_FIT_SCALE / scale);
}

function zoomView(factor, origin = { x: viewBox.x + viewBox.width / 2, y: viewBox.y + viewBox.height / 2 }) {
  const scale = svg.getScreenCTM().a * factor;
  if (factor > 1 ? scale > MAX_SCALE : scale < MIN_SCALE) return;
  viewBox.x = origin.x - (origin.x - viewBox.x) / factor;
  viewBox.y = origin.y - (origin.y - viewBox.y) / factor;
  viewBox.width /= factor;
  viewBox.height /= factor;
}

// Center a node, unless it is fully visible.
function panToNode(nodeClass) {
  const node = svg.querySelector(`.${nodeClass}`).getBoundingClientRect();
  const viewport = svg.getBoundingClientRect();
  const isVisible =
    node.left >= viewport.left && node.right <= viewport.right && node.top >= viewport.top && node.bottom <= viewport.bottom;
  if (isVisible || !viewport.width) return;
  const center = toGraphCoordinates(node.x + node.width / 2, node.y + node.height / 2);
  viewBox.x = center.x - viewBox.width / 2;
  viewBox.y = center.y - viewBox.height / 2;
}

svg.addEventListener("pointerdown", (event) => svg.setPointerCapture(event.pointerId));
svg.addEventListener("pointermove", (event) => {
  if (!svg.hasPointerCapture(event.pointerId)) return;
  const scale = svg.getScreenCTM().a;
  viewBox.x -= event.movementX / scale;
  viewBox.y -= event.movementY / scale;
});
svg.addEventListener(
  "wheel",
  (event) => {
    if (!document.hasFocus() && !event.ctrlKey) return; // the user is scrolling the outer page
    event.preventDefault();
    const factor = event.deltaY < 0 ? WHEEL_ZOOM_FACTOR : 1 / WHEEL_ZOOM_FACTOR;
    zoomView(factor, toGraphCoordinates(event.clientX, event.clientY));
  },
  { passive: false },
);

// ---- Controls ----

const buttonActions = {
  back: () => seekToStep(stepIndex - 1),
  next: () => seekToStep(stepIndex + 1),
  play: togglePlayback,
  "zoom-in": () => zoomView(BUTTON_ZOOM_FACTOR),
  "zoom-out": () => zoomView(1 / BUTTON_ZOOM_FACTOR),
  fit: fitGraph,
};
const keyActions = {
  ArrowLeft: buttonActions.back,
  ArrowRight: buttonActions.next,
  Home: () => seekToStep(0),
  End: () => seekToStep(steps.length - 1),
  " ": buttonActions.play,
  "+": buttonActions["zoom-in"],
  "=": buttonActions["zoom-in"],
  "-": buttonActions["zoom-out"],
  0: buttonActions.fit,
};
for (const [id, action] of Object.entries(buttonActions)) getElement(id).addEventListener("click", action);
getElement("slider").addEventListener("input", (event) => seekToStep(Number(event.target.value)));
document.addEventListener("keydown", (event) => {
  if (!keyActions[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  keyActions[event.key]();
});

// ---- Initialization ----

// Graphviz cannot set classes on the parts of a label, so gradients are identified by their color.
function classifyNodeParts(node) {
  const texts = [...node.querySelectorAll("text")];
  const gradients = texts.filter((text) => text.getAttribute("fill") === player.dataset.gradientColor);
  for (const text of texts.slice(1)) text.classList.add(gradients.includes(text) ? "gradient" : "value");
  node.querySelector("path, polygon").classList.add("frame");
  node.classList.toggle("has-gradient", gradients.length > 0);
}

// The panel has the height of its tallest step, so that the graph does not move between steps.
function updateLayout() {
  if (!player.offsetWidth) return;
  player.style.removeProperty("--panel-height");
  const heights = steps.map((step) => {
    renderPanel(step);
    return getElement("panel").offsetHeight;
  });
  player.style.setProperty("--panel-height", `${Math.max(...heights) + 1}px`);
  fitGraph();
  showStep(stepIndex);
}

svg.querySelectorAll(".node").forEach(classifyNodeParts);
getElement("slider").max = steps.length - 1;
showStep(0);
new ResizeObserver(updateLayout).observe(player); // a notebook loads the frame before it has a size
