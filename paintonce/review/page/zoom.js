// One zoom for all the panes of the large view, so that an input and its result show the same spot.

import { byId } from "./dom.js";
import { moveTo } from "./selection.js";
import { changed, state } from "./state.js";

const SWIPE = 60;
const panes = byId("panes");
/** The point that stays still, as shares of a pane's width and height. */
const spot = { x: 0.5, y: 0.5 };
/** @type {{x: number, y: number} | null} */
let touch = null;

export const isZoomed = () => panes.classList.contains("zoomed");

export function setZoomed(zoomed = !isZoomed()) {
  panes.classList.toggle("zoomed", zoomed);
  fitZoom();
  changed();
}

/** To one pixel of the picture for each of the page or, for a small picture, to twice its shown size. */
export function fitZoom() {
  const image = [...panes.querySelectorAll("img")].at(-1);
  const full = image ? Math.max(image.naturalWidth / image.clientWidth, image.naturalHeight / image.clientHeight) : 0;
  panes.style.setProperty("--zoom", `${Math.max(full || 0, 2)}`);
}

/** @param {number} x @param {number} y */
export function pan(x, y) {
  lookAt(spot.x + x, spot.y + y);
}

/** @param {number} x @param {number} y */
function lookAt(x, y) {
  spot.x = Math.min(Math.max(x, 0), 1);
  spot.y = Math.min(Math.max(y, 0), 1);
  panes.style.setProperty("--spot", `${100 * spot.x}% ${100 * spot.y}%`);
}

/** @param {MouseEvent} event */
function lookAtPointer({ target, clientX, clientY }) {
  const box = target instanceof Element && target.closest(".pane")?.getBoundingClientRect();
  if (box) lookAt((clientX - box.left) / box.width, (clientY - box.top) / box.height);
}

panes.addEventListener("click", (event) => {
  // The second click of a double click on a tile lands here.
  if (!(event.target instanceof HTMLImageElement) || event.detail > 1) return;
  lookAtPointer(event);
  setZoomed();
});
panes.addEventListener("pointerdown", (event) => {
  touch = event.pointerType === "mouse" ? null : { x: event.clientX, y: event.clientY };
});
panes.addEventListener("pointermove", (event) => {
  if (!isZoomed()) return;
  if (!touch) return lookAtPointer(event);
  pan((touch.x - event.clientX) / panes.clientWidth, (touch.y - event.clientY) / panes.clientHeight);
  touch = { x: event.clientX, y: event.clientY };
});
panes.addEventListener("pointerup", (event) => {
  const swiped = touch && !isZoomed() ? touch.x - event.clientX : 0;
  if (Math.abs(swiped) > SWIPE) moveTo(state.cursor + Math.sign(swiped));
  touch = null;
});
