// The details of the pictures near the screen. They are fetched by position, and again after every change.

/** @import {Take, Tile, Verdict} from "./types.js" */

import { call } from "./server.js";
import { changed, state } from "./state.js";

export const MOST_A_CALL = 200;
export const OTHER_ROWS = "The batch was run again with other rows.";
const MOST_KEPT = 2000;

/** A tile is null if its picture has been removed. @type {Map<number, {tile: Tile | null, age: number}>} */
const known = new Map();
/** By job, verdicts that are shown before the daemon has them. @type {Map<string, {verdict: Verdict, age: number}>} */
const promised = new Map();
/** @type {Record<string, number[]>} */
const wanted = {};
let age = 0;
let isFetching = false;

/** Undefined until it has been fetched. @param {number | undefined} position */
export const tileAt = (position) => known.get(position ?? -1)?.tile;

export const hasFirstTiles = () => known.size > 0;

/** The take with that number, or else the chosen one. @param {Tile} tile */
export const takeOf = (tile, number = 0) =>
  /** @type {Take} */ (tile.takes.find((take) => take.number === number) ?? tile.takes[tile.chosen]);

/** @param {Take} take */
export const verdictOf = (take) => (promised.get(take.job) ?? take).verdict;

/** @param {string} part who is asking @param {number[]} positions */
export function want(part, positions) {
  wanted[part] = positions;
  keepFresh();
}

export function refreshTiles() {
  age++;
  keepFresh();
}

export function forgetTiles() {
  known.clear();
  refreshTiles();
}

/**
 * Fails if the positions have come to mean other pictures.
 * @param {"tiles" | "judgeable"} what
 * @param {number[]} positions
 */
async function fetchAt(what, positions) {
  const layout = state.outline?.layout;
  const found = await call(what, { name: state.batch, positions });
  if (found.some((/** @type {{layout: string}} */ each) => each.layout !== layout)) throw new Error(OTHER_ROWS);
  return found;
}

/** @param {number[]} positions @returns {Promise<Tile[]>} */
const fetchTiles = (positions) => fetchAt("tiles", positions);

/** The chosen takes that have a picture. @param {number[]} positions @returns {Promise<{job: string, verdict: Verdict}[]>} */
export const fetchJudgeable = (positions) => fetchAt("judgeable", positions);

/**
 * Shows a verdict at once. Call the result when the daemon has answered, whatever it said.
 * @param {string[]} jobs
 * @param {Verdict} verdict
 */
export function promise(jobs, verdict) {
  const mark = { verdict, age: Number.POSITIVE_INFINITY };
  for (const job of jobs) promised.set(job, mark);
  changed();
  return () => {
    mark.age = age + 1;
    refreshTiles();
  };
}

async function keepFresh() {
  if (isFetching || state.lost) return;
  const needed = new Set(Object.values(wanted).flat());
  const stale = [...needed].filter((position) => known.get(position)?.age !== age).slice(0, MOST_A_CALL);
  if (!stale.length) return;
  const asked = age;
  isFetching = true;
  const tiles = await fetchTiles(stale).catch(() => null);
  isFetching = false;
  if (!tiles) {
    if (asked !== age) keepFresh(); // or else the next news tries again
    return;
  }
  if (known.size > MOST_KEPT) for (const position of known.keys()) if (!needed.has(position)) known.delete(position);
  for (const position of stale) known.set(position, { tile: null, age: asked });
  for (const tile of tiles) known.set(tile.position, { tile, age: asked });
  for (const [job, mark] of promised) if (mark.age <= asked) promised.delete(job);
  changed();
  keepFresh();
}
