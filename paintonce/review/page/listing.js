// Which pictures are shown, and in what order. Only the user makes them move.

/** @import {Found, Outline} from "./types.js" */

import { call, paced, Refusal } from "./server.js";
import { changed, currentPosition, indexNear, isFiltered, state } from "./state.js";
import { forgetTiles } from "./tiles.js";
import { complain, messageOf, toast } from "./toast.js";

/** The filter that the order was made for. */
let listedFor = "";

/** @returns {Promise<Found>} */
function search() {
  const given = Object.entries(state.filter).filter(([, value]) => value.trim());
  return call("search", { name: state.batch, ...Object.fromEntries(given) });
}

/** The counts take longest, so an unfiltered grid does not wait for them. */
export async function list(withCounts = false) {
  const filter = JSON.stringify(state.filter);
  try {
    /** @type {[Outline, Found | null]} */
    const [outline, found] = await Promise.all([
      call("outline", { name: state.batch }),
      isFiltered() || withCounts ? search() : null,
    ]);
    if (filter !== JSON.stringify(state.filter)) return;
    const before = state.outline;
    const hasOtherRows = before && before.layout !== outline.layout;
    state.outline = outline;
    state.found = found ?? state.found;
    state.fault = "";
    const order = isFiltered() && found ? found.positions : outline.positions;
    if (hasOtherRows) {
      state.selected = new Set();
      forgetTiles();
      toast("The batch was run again with other rows.");
    }
    if (filter !== listedFor || hasOtherRows || onlyAdds(order)) show(order, before?.width);
    else state.newer = order;
    listedFor = filter;
  } catch (error) {
    if (error instanceof Refusal && error.status < 500) state.fault = messageOf(error);
    else if (filter !== listedFor && state.outline) complain(error);
  }
  changed();
}

export const relist = paced(() => list(true));

/** @param {Partial<typeof state.filter>} changes */
export function setFilter(changes) {
  Object.assign(state.filter, changes);
  state.selected = new Set();
  state.newer = null;
  changed();
  list();
}

/** Whether the order still waits for the filter that the user has set. */
export const isListing = () => listedFor !== JSON.stringify(state.filter);

export function takeUpNewer() {
  if (!state.newer) return;
  state.selected = new Set();
  show(state.newer);
  changed();
}

/** @param {number[]} order */
function onlyAdds(order) {
  const isSameStart = state.order.every((position, index) => position === order[index]);
  return isSameStart && (!state.order.length || across(order) === state.across);
}

/** @param {number[]} order @param {number} [formerWidth] */
function show(order, formerWidth) {
  state.newer = null;
  const isSame = order.length === state.order.length && onlyAdds(order);
  if (isSame) return;
  const width = state.outline?.width ?? 1;
  const position = currentPosition();
  state.order = order;
  state.across = across(order);
  if (position === undefined) state.cursor = 0;
  else if (formerWidth && formerWidth !== width) state.cursor = indexNear(Math.floor(position / formerWidth) * width);
  else state.cursor = indexNear(position);
  state.viewing &&= order.length > 0;
}

/** How many pictures each row has, if all rows have the same ones. Otherwise they just follow each other. @param {number[]} order */
function across(order) {
  const width = state.outline?.width ?? 1;
  const rowOf = (/** @type {number} */ position) => Math.floor(position / width);
  const first = order.slice(0, width).filter((position) => rowOf(position) === rowOf(order[0] ?? 0));
  const isRegular = order.every((position, index) => {
    const column = index % first.length;
    return position % width === (first[column] ?? 0) % width && rowOf(position) === rowOf(order[index - column] ?? 0);
  });
  return first.length && isRegular ? first.length : 1;
}
