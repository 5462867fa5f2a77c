// All that the page knows. Change it, then call `changed`, and every part draws itself again.

/** @import {Found, Outline, Progress} from "./types.js" */

export const state = {
  /** Empty for the list of batches and the single paintings. */
  batch: new URLSearchParams(location.search).get("batch") ?? "",
  filter: { verdict: "", state: "", model: "", text: "" },
  /** @type {Outline | null} */
  outline: null,
  /** The positions that are shown. A picture that stops matching the filter stays. @type {number[]} */
  order: [],
  /** How many of them make one row of the batch. */
  across: 1,
  /** What the order would be now, if taking it up would move pictures. @type {number[] | null} */
  newer: null,
  /** An index into the order. */
  cursor: 0,
  /** Positions. If there are none, a verdict is for the cursor. @type {Set<number>} */
  selected: new Set(),
  viewing: false,
  /** The number of the take in the large view, or 0 for the chosen one. */
  take: 0,
  /** @type {Found | null} */
  found: null,
  /** @type {Progress | null} */
  progress: null,
  /** @type {"" | "daemon" | "server"} */
  lost: "",
  /** Why there is nothing to show, as when the batch has been removed. */
  fault: "",
};

/** @type {(() => void)[]} */
const parts = [];
let isDue = false;

/** @param {() => void} draw */
export function onChange(draw) {
  parts.push(draw);
}

export function changed() {
  if (isDue) return;
  isDue = true;
  queueMicrotask(() => {
    isDue = false;
    for (const draw of parts) draw();
  });
}

export const isFiltered = () => Object.values(state.filter).some((value) => value.trim());

/** @returns {number | undefined} */
export const currentPosition = () => state.order[state.cursor];

/** Where that position is in the order or, failing that, the next one that is. @param {number} position */
export function indexNear(position) {
  const index = state.order.findIndex((each) => (state.batch ? each >= position : each <= position));
  return index < 0 ? Math.max(state.order.length - 1, 0) : index;
}
