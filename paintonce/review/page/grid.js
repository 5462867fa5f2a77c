// The grid. Only the tiles on or near the screen exist.

import { byId, make } from "./dom.js";
import { geometry } from "./geometry.js";
import { changed, indexNear, onChange, state } from "./state.js";
import { drawTile } from "./tile.js";
import { tileAt, want } from "./tiles.js";

// Browsers cap an element's height. Past this, a pixel of the scroll bar stands for several of the grid.
const TALLEST = 8_000_000;
const MARGIN = 14;
const SAVED_PLACE = `place ${state.batch}`;

export const grid = byId("grid");
const [extent, layer] = [byId("extent"), byId("tiles")];
/** By position. @type {Map<number, HTMLElement>} */
const elements = new Map();
/** Taken once, so that the first picture to arrive does not resize the grid. */
let shape = 0;
let places = geometry(0, 0, 1, 1);
let drawn = { order: state.order, room: 0, cursor: 0 };

const fullHeight = () => places.lines * places.pitch + MARGIN;
const scale = () => Math.max((fullHeight() - grid.clientHeight) / (TALLEST - grid.clientHeight), 1);
/** How far down the grid the top of the screen is. */
const top = () => grid.scrollTop * scale();
const topOf = (/** @type {number} */ index) => places.lineOf(index) * places.pitch + MARGIN;
const scrollTo = (/** @type {number} */ y) => grid.scrollTo(0, y / scale());

/** The index of the tile that many lines below the cursor. @param {number} lines */
export const below = (lines) => places.indexAt(places.lineOf(state.cursor) + lines, places.columnOf(state.cursor));

export const linesAScreen = () => Math.max(Math.floor(grid.clientHeight / places.pitch), 1);

export function isCursorOnScreen() {
  const y = topOf(state.cursor) - top();
  return y > -places.height && y < grid.clientHeight;
}

export function revealCursor() {
  const y = topOf(state.cursor);
  const lowest = y + places.pitch - grid.clientHeight;
  if (y - MARGIN < top()) scrollTo(y - MARGIN);
  else if (lowest > top()) scrollTo(Math.min(lowest, y - MARGIN));
}

/** Makes the cursor's next move leave the scroll position alone, as that of a click should. */
export function holdStill(/** @type {number} */ index) {
  drawn.cursor = index;
}

/** The first tile on the screen, and how many lines its top is above the screen's. */
function bearing() {
  const index = places.indexAt(Math.floor(top() / places.pitch), 0);
  return { position: drawn.order[index], lines: (top() - topOf(index)) / places.pitch };
}

/** @param {ReturnType<typeof bearing>} bearing */
function returnTo({ position, lines }) {
  if (position !== undefined) scrollTo(topOf(indexNear(position)) + lines * places.pitch);
}

function layOut() {
  const room = extent.clientWidth;
  const hasOtherOrder = drawn.order !== state.order;
  if (!state.outline || !(hasOtherOrder || drawn.room !== room)) return;
  const before = grid.scrollTop ? bearing() : null;
  const keepsCursor = drawn.order.length === 0 || isCursorOnScreen();
  const isLonger = drawn.order.length > 0 && drawn.order.every((each, index) => each === state.order[index]);
  shape ||= state.order.length ? (state.outline.shape ?? 1) : 0;
  places = geometry(room, state.order.length, state.across, shape || 1);
  extent.style.height = `${Math.min(fullHeight(), TALLEST)}px`;
  layer.style.setProperty("--width", `${places.width}px`);
  layer.style.setProperty("--height", `${places.height}px`);
  if (before) returnTo(before);
  const hasOnlyGrown = isLonger && drawn.room === room && drawn.cursor === state.cursor;
  if (keepsCursor && !hasOnlyGrown) revealCursor();
  drawn = { order: state.order, room, cursor: hasOtherOrder ? state.cursor : drawn.cursor };
}

function draw() {
  layOut();
  if (drawn.cursor !== state.cursor) revealCursor();
  drawn.cursor = state.cursor;
  const firstLine = Math.max(Math.floor(top() / places.pitch) - 1, 0);
  const lastLine = Math.floor((top() + grid.clientHeight) / places.pitch) + 1;
  const first = Math.max(places.indexAt(firstLine, 0), 0);
  const positions = state.order.slice(first, places.indexAt(lastLine, places.columns - 1) + 1);
  layer.style.top = `${Math.round(firstLine * places.pitch + MARGIN - top() + grid.scrollTop)}px`;

  for (const [position, element] of elements) {
    if (positions.includes(position)) continue;
    for (const image of element.querySelectorAll("img")) image.removeAttribute("src"); // which drops its request
    element.remove();
    elements.delete(position);
  }
  /** @type {Element | null} */
  let previous = null;
  for (const [offset, position] of positions.entries()) {
    const index = first + offset;
    let element = elements.get(position);
    if (!element) {
      element = make("div", { class: "tile", role: "option", id: `at-${position}` });
      elements.set(position, element);
      previous ? previous.after(element) : layer.prepend(element);
    }
    previous = element;
    element.dataset.index = `${index}`;
    element.style.translate = `${places.leftOf(index)}px ${(places.lineOf(index) - firstLine) * places.pitch}px`;
    element.classList.toggle("cursor", index === state.cursor);
    element.ariaSelected = `${state.selected.has(position)}`;
    element.ariaPosInSet = `${index + 1}`;
    element.ariaSetSize = `${state.order.length}`;
    drawTile(element, tileAt(position));
  }
  grid.setAttribute("aria-activedescendant", layer.querySelector(".cursor")?.id ?? "");
  want("grid", positions);
}

/** Call it once the order and the cursor are known. */
export function startGrid() {
  layOut();
  const saved = JSON.parse(sessionStorage.getItem(SAVED_PLACE) ?? "null");
  if (saved?.address === location.href) returnTo(saved);
  addEventListener("pagehide", () => {
    sessionStorage.setItem(SAVED_PLACE, JSON.stringify({ address: location.href, ...bearing() }));
  });
  grid.addEventListener("scroll", draw, { passive: true });
  new ResizeObserver(changed).observe(grid);
  onChange(draw);
  changed();
}
