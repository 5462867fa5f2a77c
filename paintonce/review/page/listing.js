// Which pictures are shown, and in what order. Only the user makes them move.

/** @import {Found, Outline} from "./types.js" */

import { call, paced, Refusal } from "./server.js";
import { changed, currentPosition, indexNear, isFiltered, state } from "./state.js";
import { forgetTiles, OTHER_ROWS, tileAt } from "./tiles.js";
import { complain, messageOf, toast } from "./toast.js";

/** The filter that the order was made for. */
let listedFor = "";
// Listings are numbered, because their answers can overtake each other.
let [lastAsked, lastAnswered] = [0, 0];

/** @param {Partial<typeof state.filter>} filter @returns {Promise<Found>} */
function search(filter) {
  const given = Object.entries(filter).filter(([, value]) => value.trim());
  return call("search", { name: state.batch, ...Object.fromEntries(given) });
}

/** The counts take longest, so an unfiltered grid does not wait for them. */
export async function list(withCounts = false) {
  const [turn, filter] = [++lastAsked, JSON.stringify(state.filter)];
  try {
    /** @type {[Outline, Found | null]} */
    const [outline, found] = await Promise.all([
      call("outline", { name: state.batch }),
      isFiltered() || withCounts ? search(state.filter) : null,
    ]);
    const hasOtherRows = Boolean(state.outline && state.outline.layout !== outline.layout);
    const moved = hasOtherRows ? await whereCursorWent() : undefined;
    if (turn < lastAnswered || filter !== JSON.stringify(state.filter)) return;
    lastAnswered = turn;
    state.outline = outline;
    state.found = found ?? state.found;
    state.fault = "";
    const order = isFiltered() && found ? found.positions : outline.positions;
    if (hasOtherRows) {
      forgetTiles();
      toast(OTHER_ROWS);
    }
    if (filter !== listedFor || hasOtherRows) {
      state.selected = new Set(); // it was made among other pictures
      show(order, moved);
    } else if (onlyAdds(order)) show(order);
    else state.newer = order;
    listedFor = filter;
  } catch (error) {
    if (error instanceof Refusal && error.status < 500) showFault(messageOf(error));
    else if (filter !== listedFor && state.outline) complain(error);
  }
  changed();
}

/** The position that the cursor's file has among the batch's new rows. */
async function whereCursorWent() {
  const tile = tileAt(currentPosition());
  if (!tile) return undefined;
  const { positions } = await search({ text: tile.name });
  return positions.sort((a, b) => Math.abs(a - tile.position) - Math.abs(b - tile.position))[0];
}

/** Nothing stays on the page to be judged or redone. @param {string} fault */
function showFault(fault) {
  Object.assign(state, { fault, found: null, progress: null, selected: new Set() });
  show([]);
}

export const relist = paced(() => list(true));

/** @param {Partial<typeof state.filter>} changes */
export function setFilter(changes) {
  Object.assign(state.filter, changes);
  state.selected = new Set();
  state.newer = null;
  changed();
  list();
  if (!isFiltered()) relist(); // for the counts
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

/** @param {number[]} order @param {number} [position] where the cursor is to be */
function show(order, position = currentPosition()) {
  state.newer = null;
  // The grid knows a new order by its identity, and lays itself out again.
  if (order.length !== state.order.length || !onlyAdds(order)) {
    state.order = order;
    state.across = across(order);
  }
  state.cursor = position === undefined ? 0 : indexNear(position);
  state.viewing &&= order.length > 0;
}

/** How many pictures each row has, if all rows have the same ones. Otherwise they just follow each other. @param {number[]} order */
function across(order) {
  const width = state.outline?.width ?? 1;
  if (width === 1) return 1;
  const rowOf = (/** @type {number} */ position) => Math.floor(position / width);
  const first = order.slice(0, width).filter((position) => rowOf(position) === rowOf(order[0] ?? 0));
  const isRegular = order.every((position, index) => {
    const column = index % first.length;
    return position % width === (first[column] ?? 0) % width && rowOf(position) === rowOf(order[index - column] ?? 0);
  });
  return first.length && isRegular ? first.length : 1;
}
