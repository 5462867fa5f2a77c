// One picture of the grid, with its caption and its two buttons.

/** @import {Take, Tile} from "./types.js" */

import { emptyPlace, icon, make, redraw, thumbnail } from "./dom.js";
import { takeOf, verdictOf } from "./tiles.js";

export const REMOVED = { kind: "Removed", detail: "Its job was removed." };
const MOST_IMAGES = 4;

/** @param {HTMLElement} element @param {Tile | null | undefined} tile */
export function drawTile(element, tile) {
  if (!tile) {
    element.dataset.verdict = "";
    return redraw(element, `${tile}`, () => [make("div", { class: "well" }, tile === null && emptyPlace(REMOVED))]);
  }
  const take = takeOf(tile);
  const verdict = verdictOf(take);
  const note = noteOn(tile, take);
  const images = take.images.slice(0, MOST_IMAGES);
  const labels = tile.labels.map(([, value]) => value).join(" · ");
  const [model, repeat] = tile.variant;
  element.dataset.verdict = verdict ?? "";
  element.ariaLabel = [tile.name, labels, ...tile.variant, take.gap?.kind, note, verdict].filter(Boolean).join(", ");
  redraw(element, [tile.name, labels, tile.variant, take.prompt, images, take.gap, take.can_judge, note], () => [
    make(
      "div",
      { class: "well", "data-images": `${images.length}` },
      ...images.map((id) => thumbnail(id)),
      !images.length && take.gap && emptyPlace(take.gap),
      note && make("span", { class: "note" }, note),
      take.can_judge && make("span", { class: "marks" }, mark("kept", "Keep"), mark("rejected", "Reject")),
    ),
    make(
      "div",
      { class: "caption" },
      fileName(tile.name),
      labels && make("span", { dir: "auto", title: tile.labels.map((pair) => pair.join(": ")).join("\n") }, labels),
      model && shortened("small", model, repeat ? ` · ${repeat}` : ""),
      !(labels && model) && make("small", { dir: "auto" }, take.prompt.slice(0, 200)),
    ),
  ]);
}

/** @param {Tile} tile @param {Take} take */
function noteOn(tile, take) {
  const latest = tile.takes.at(-1);
  if (latest && latest !== take && latest.gap && verdictOf(take) !== "kept") {
    const isComing = !latest.finished && latest.gap.kind !== "Paused";
    return `Take ${latest.number} ${isComing ? "is coming" : latest.gap.kind.toLowerCase()}`;
  }
  if (take.images.length && take.gap) return take.gap.kind === "Flagged" ? "Some flagged" : take.gap.kind;
  if (tile.takes.length > 1) return `Take ${take.number} of ${tile.takes.length}`;
  return take.images.length > MOST_IMAGES ? `${take.images.length} images` : "";
}

/** @param {string} verdict @param {string} title */
function mark(verdict, title) {
  return make("button", { type: "button", tabindex: "-1", title, "data-verdict": verdict }, icon(verdict));
}

/** Names in a batch often differ only near the end, so a long one keeps that: whole words, if it can. @param {string} name */
function fileName(name) {
  const ending = name.length < 22 ? "" : ((/[-_ ].{5,12}$/u.exec(name) ?? /.{11}$/u.exec(name))?.[0] ?? "");
  return shortened("b", name.slice(0, name.length - ending.length), ending);
}

/** A line that, if it is too long, is cut before its ending. @param {"b" | "small"} tag @param {string} start @param {string} ending */
function shortened(tag, start, ending) {
  return make(tag, { class: "shortened", title: start + ending }, make("span", {}, start), ending);
}
