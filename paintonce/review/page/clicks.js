// What a click on the grid does, and where the keys go after a click elsewhere.

import { byId } from "./dom.js";
import { grid, holdStill } from "./grid.js";
import { moveTo, setViewing, toggle } from "./selection.js";
import { state } from "./state.js";
import { takeOf, tileAt, verdictOf } from "./tiles.js";
import { judgeOne } from "./verdicts.js";

/** @param {MouseEvent} event */
function onTile({ target, shiftKey, ctrlKey, metaKey, detail }) {
  const element = target instanceof Element && target.closest(".tile");
  if (!(element instanceof HTMLElement && target instanceof Element)) return;
  // A double click is one click. Its second half may also have been meant for a dialog that has just closed.
  if (detail > 1) return;
  const index = Number(element.dataset.index);
  holdStill(index);
  if (ctrlKey || metaKey) return toggle(index);
  moveTo(index, shiftKey);
  if (shiftKey) return;
  const tile = tileAt(state.order[index]);
  const mark = target.closest("button")?.dataset.verdict;
  if (tile && (mark === "kept" || mark === "rejected")) {
    // Another click takes the verdict back.
    judgeOne(tile, takeOf(tile), verdictOf(takeOf(tile)) === mark ? null : mark);
  } else if (target.closest(".well")) setViewing(true);
}

/** Otherwise Space would press the same button again, and the arrows would change the filter. @param {MouseEvent} event */
function returnFocus({ target, detail }) {
  const isControl = target instanceof Element && target.closest("button, label") && !target.closest("dialog");
  if (!detail || !isControl) return;
  // A label focuses its control after this event.
  setTimeout(() => {
    const focused = document.activeElement;
    if (focused?.matches("body, button, [type=radio]"))
      (state.viewing ? byId("viewer") : grid).focus({ preventScroll: true });
  });
}

export function startClicks() {
  grid.addEventListener("click", onTile);
  addEventListener("click", returnFocus);
}
