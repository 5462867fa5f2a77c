// The large view. It lies over the grid, which keeps its place underneath.

/** @import {Take, Tile} from "./types.js" */

import { drawDetails } from "./details.js";
import { button, byId, emptyPlace, icon, make, redraw, setText, thumbnail } from "./dom.js";
import { grid } from "./grid.js";
import { moveTo, setViewing } from "./selection.js";
import { changed, currentPosition, onChange, state } from "./state.js";
import { REMOVED } from "./tile.js";
import { takeOf, tileAt, verdictOf, want } from "./tiles.js";
import { capital, number } from "./words.js";
import { fitZoom, isZoomed, setZoomed } from "./zoom.js";

const NEIGHBOURS = 3;
const viewer = byId("viewer");
/** These last from one picture to the next. */
const switches = { compare: true, details: matchMedia("(width >= 720px)").matches };
/** And these are for one take. */
const fresh = (job = "") => ({ job, image: 0, input: 0, isFlipped: false, showsFlagged: false });
let showing = fresh();
/** Held, so that the browser does not drop their requests. @type {Map<string, HTMLElement>} */
let preloaded = new Map();

/** @param {keyof typeof switches} name */
export function toggleSwitch(name) {
  switches[name] = !switches[name];
  show({ isFlipped: false });
}

/** Puts the input photo in the result's place, or back. */
export function flip() {
  switches.compare = false;
  show({ isFlipped: !showing.isFlipped });
}

/** @param {number} step */
export function stepTake(step) {
  const tile = tileAt(currentPosition());
  if (tile) showTake(tile.takes[tile.takes.indexOf(takeOf(tile, state.take)) + step]);
}

/** @param {Take | undefined} take */
function showTake(take) {
  if (take) state.take = take.number;
  changed();
}

/** @param {Partial<typeof showing>} changes */
function show(changes) {
  Object.assign(showing, changes);
  changed();
}

function draw() {
  if (viewer.hidden === state.viewing) {
    viewer.hidden = !state.viewing;
    byId("browsing").inert = state.viewing;
    (state.viewing ? viewer : grid).focus({ preventScroll: true });
    setZoomed(false);
  }
  const near = state.viewing
    ? state.order.slice(Math.max(state.cursor - NEIGHBOURS, 0), state.cursor + NEIGHBOURS + 1)
    : [];
  want("viewer", near);
  if (!state.viewing) return;

  const tile = tileAt(currentPosition());
  const take = tile && takeOf(tile, state.take);
  if (showing.job !== (take?.job ?? "")) showing = fresh(take?.job);
  drawTop(tile, take);
  drawPanes(tile, take);
  drawStrip(tile, take);
  drawDetails(tile, take);
  preload();
  // A control that has been disabled or drawn again drops the focus.
  if (document.activeElement === document.body) viewer.focus({ preventScroll: true });
}

/** @param {Tile | null | undefined} tile @param {Take | null | undefined} take */
function drawTop(tile, take) {
  const verdict = take && verdictOf(take);
  const pill = byId("verdict-pill");
  pill.hidden = !verdict;
  pill.dataset.tone = verdict ?? "";
  setText(pill, capital(verdict ?? ""));
  setText(byId("viewed"), tile?.name ?? "");
  setText(byId("place"), `${number(state.cursor + 1)} of ${number(state.order.length)}`);
  byId("compare").hidden = !take?.inputs.length;
  byId("compare").ariaPressed = `${switches.compare}`;
  byId("zoom").ariaPressed = `${isZoomed()}`;
  byId("show-details").ariaPressed = `${switches.details}`;
  byId("details").hidden = !switches.details;
  byId("previous", HTMLButtonElement).disabled = state.cursor === 0;
  byId("next", HTMLButtonElement).disabled = state.cursor === state.order.length - 1;
}

/** @param {Take} take */
const imagesOf = (take) => (showing.showsFlagged ? [...take.images, ...take.flagged] : take.images);

/** @param {Tile | null | undefined} tile @param {Take | null | undefined} take */
function drawPanes(tile, take) {
  const input = take?.inputs[showing.input];
  const image = take && imagesOf(take)[showing.image];
  const isFlipped = Boolean(input && showing.isFlipped);
  const isBeside = Boolean(input && switches.compare);
  const gap = tile === null ? REMOVED : take?.gap;
  redraw(byId("panes"), [input, image ?? gap, isFlipped, isBeside], () => [
    input && (isBeside || isFlipped) && pane(input, "Input photo", "Input"),
    !isFlipped && image && pane(image, take.prompt.slice(0, 200), isBeside ? "Result" : ""),
    !isFlipped && !image && make("div", { class: "pane" }, gap && emptyPlace(gap)),
  ]);
  byId("zoom", HTMLButtonElement).disabled = !(image || input);
}

/** A new element each time: an old one would go on showing the last picture until this one had loaded. @param {string} image @param {string} alt @param {string} label */
function pane(image, alt, label) {
  const element = make("img", { src: `pictures/${image}`, alt, draggable: "false" });
  if (!element.complete) element.style.backgroundImage = `url(thumbnails/${image})`;
  element.addEventListener("load", () => {
    element.style.backgroundImage = "";
    fitZoom();
  });
  element.addEventListener("error", () => {
    element.replaceWith(emptyPlace({ kind: "No preview", detail: "The browser could not load or show this file." }));
  });
  return make("div", { class: "pane" }, element, label && make("span", { class: "note" }, label));
}

/** @param {Tile | null | undefined} tile @param {Take | null | undefined} take */
function drawStrip(tile, take) {
  const facts = [
    tile?.takes.map((each) => [each.job, each.images, each.gap?.kind, verdictOf(each)]),
    tile?.chosen,
    showing,
  ];
  redraw(byId("strip"), facts, () => {
    if (!tile || !take) return [];
    const inputs = take.inputs.map((image, input) =>
      choice(thumbnail(image), `Input ${input + 1}`, input === showing.input, () => show({ input })),
    );
    const images = imagesOf(take).map((each, image) =>
      choice(thumbnail(each), `Image ${image + 1}`, image === showing.image, () => show({ image })),
    );
    const takes = tile.takes.map((each) => takeChoice(tile, each, each === take));
    return [
      ...[takes, images, inputs].map((group) => group.length > 1 && make("div", {}, ...group)),
      take.flagged.length > 0 &&
        !showing.showsFlagged &&
        button("Show what was flagged", () => show({ showsFlagged: true, image: take.images.length })),
    ];
  });
}

/** @param {Tile} tile @param {Take} take @param {boolean} isShown */
function takeChoice(tile, take, isShown) {
  const label = `Take ${take.number}${take === takeOf(tile) ? " · chosen" : ""}`;
  const face = take.images[0] ? thumbnail(take.images[0]) : make("i", {}, take.gap?.kind);
  const element = choice(face, label, isShown, () => showTake(take));
  const verdict = verdictOf(take);
  if (verdict)
    element.append(make("span", { class: "badge", "data-tone": verdict, title: capital(verdict) }, icon(verdict)));
  return element;
}

/** @param {Element} face @param {string} label @param {boolean} isShown @param {() => void} action */
function choice(face, label, isShown, action) {
  const element = button("", action, { class: "choice", "aria-pressed": `${isShown}` });
  element.append(face, make("small", {}, label));
  return element;
}

function preload() {
  const tiles = [1, -1, 2].flatMap((step) => tileAt(state.order[state.cursor + step]) ?? []);
  const ids = tiles.flatMap((tile) => [...takeOf(tile).images.slice(0, 1), ...takeOf(tile).inputs.slice(0, 1)]);
  preloaded = new Map(ids.map((id) => [id, preloaded.get(id) ?? make("img", { src: `pictures/${id}` })]));
}

export function startViewer() {
  byId("close").onclick = () => setViewing(false);
  byId("previous").onclick = () => moveTo(state.cursor - 1);
  byId("next").onclick = () => moveTo(state.cursor + 1);
  byId("compare").onclick = () => toggleSwitch("compare");
  byId("show-details").onclick = () => toggleSwitch("details");
  byId("zoom").onclick = () => setZoomed();
  onChange(draw);
}
