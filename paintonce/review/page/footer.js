// The buttons for those who do not use the keys. They serve the grid and the large view alike.

import { byId, setText } from "./dom.js";
import { takeUpNewer } from "./listing.js";
import { openRedo } from "./redo.js";
import { selectAll, selectNone } from "./selection.js";
import { currentPosition, isFiltered, onChange, state } from "./state.js";
import { takeOf, tileAt, verdictOf } from "./tiles.js";
import { canUndo, judge, undo } from "./verdicts.js";
import { count, number } from "./words.js";

/** @param {string} id @param {unknown} isEnabled */
function enable(id, isEnabled) {
  byId(id, HTMLButtonElement).disabled = !isEnabled || Boolean(state.lost);
}

let counted = { newer: state.newer, added: 0 };

/** How many pictures match that are not shown yet. */
function added() {
  if (counted.newer !== state.newer) {
    const shown = new Set(state.order);
    counted = { newer: state.newer, added: state.newer?.filter((position) => !shown.has(position)).length ?? 0 };
  }
  return counted.added;
}

function draw() {
  const many = state.selected.size;
  const tile = tileAt(currentPosition());
  const take = tile && takeOf(tile, state.viewing ? state.take : 0);
  const verdict = take && !many ? verdictOf(take) : null;
  for (const id of ["keep", "reject", "clear"]) enable(id, many || take?.can_judge);
  byId("keep").ariaPressed = `${verdict === "kept"}`;
  byId("reject").ariaPressed = `${verdict === "rejected"}`;
  enable("undo", canUndo());

  const shown = isFiltered() ? `${number(state.order.length)} shown` : count(state.order.length, "picture");
  setText(byId("scope"), many ? `${number(many)} selected` : state.outline ? shown : "");
  setText(byId("select-all"), many ? "Select none" : "Select all");
  byId("select-all").hidden = state.viewing || !state.order.length;
  byId("update").hidden = state.viewing || !state.newer;
  setText(byId("update"), added() ? `Show ${number(added())} more` : "Update the list");

  const redoing = state.found?.redoing ?? 0;
  const rejects = (state.found?.verdicts.rejected ?? 0) - redoing;
  const idle = redoing ? `Redoing ${number(redoing)}…` : "Redo rejects…";
  setText(byId("redo"), rejects ? `Redo ${count(rejects, "reject")}…` : idle);
  byId("redo").classList.toggle("primary", rejects > 0);
  enable("redo", rejects + redoing);
}

export function startFooter() {
  byId("keep").onclick = () => judge("kept");
  byId("reject").onclick = () => judge("rejected");
  byId("clear").onclick = () => judge(null);
  byId("undo").onclick = undo;
  byId("select-all").onclick = () => (state.selected.size ? selectNone() : selectAll());
  byId("update").onclick = takeUpNewer;
  byId("redo").onclick = openRedo;
  onChange(draw);
}
