// Starts the page. The first pictures come before anything that has to read the whole batch.

import { readFilter, readPlace } from "./address.js";
import { startClicks } from "./clicks.js";
import { byId } from "./dom.js";
import { startFilters } from "./filters.js";
import { startFooter } from "./footer.js";
import { grid, startGrid } from "./grid.js";
import { refreshProgress, startHeader } from "./header.js";
import { startKeys } from "./keys.js";
import { list, relist } from "./listing.js";
import { startNotices } from "./notices.js";
import { follow } from "./server.js";
import { refreshShelf } from "./shelf.js";
import { changed, onChange, state } from "./state.js";
import { hasFirstTiles, refreshTiles } from "./tiles.js";
import { startViewer } from "./viewer.js";

const FIRST_PICTURES = 10;
let isPlaced = false;
let isShown = false;
let isCounting = false;

/** @param {boolean} isWritten whether the daemon has written something, or only time has passed */
function refresh(isWritten) {
  refreshTiles();
  if (!isCounting || !(isWritten || !state.progress?.finished)) return;
  if (isWritten || !state.found) relist();
  if (isWritten && !state.batch) refreshShelf();
  refreshProgress();
}

function placeWhenListed() {
  if (isPlaced || !state.outline) return;
  isPlaced = true;
  readPlace();
  startGrid();
  if (document.activeElement === document.body) grid.focus({ preventScroll: true });
}

async function countWhenShown() {
  if (isShown || (state.order.length && !hasFirstTiles())) return;
  isShown = true;
  await null; // until the grid has drawn them
  await Promise.allSettled([...grid.querySelectorAll("img")].slice(0, FIRST_PICTURES).map((image) => image.decode()));
  isCounting = true;
  refresh(true);
}

byId("shelf").hidden = Boolean(state.batch);
readFilter();
const listed = list();
for (const start of [startHeader, startFilters, startNotices, startFooter, startViewer, startKeys, startClicks])
  start();
changed();
await listed;
onChange(placeWhenListed);
onChange(countWhenShown);
changed();
follow(refresh);
