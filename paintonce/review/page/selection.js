// Moving the cursor, and choosing several pictures.

import { changed, state } from "./state.js";

/** The index at which a range began. */
let anchor = 0;

/** @param {number} index @param {boolean} [extending] whether to select all from where the range began */
export function moveTo(index, extending = false) {
  if (!state.order.length) return;
  if (!state.selected.size) anchor = state.cursor;
  const target = Math.min(Math.max(index, 0), state.order.length - 1);
  if (target !== state.cursor) state.take = 0;
  state.cursor = target;
  state.selected = new Set(extending ? state.order.slice(Math.min(anchor, target), Math.max(anchor, target) + 1) : []);
  changed();
}

/** @param {number} index */
export function toggle(index) {
  const position = state.order[index];
  if (position !== undefined && !state.selected.delete(position)) state.selected.add(position);
  state.cursor = anchor = index;
  changed();
}

/** Those that match the filter now, without any that are shown only because they matched before. */
export function selectAll() {
  const matching = state.newer && new Set(state.newer);
  state.selected = new Set(matching ? state.order.filter((position) => matching.has(position)) : state.order);
  anchor = 0;
  changed();
}

export function selectNone() {
  state.selected = new Set();
  changed();
}

/** @param {boolean} viewing whether the large view is open */
export function setViewing(viewing) {
  state.viewing = viewing && state.order.length > 0;
  state.take = 0;
  selectNone();
}
