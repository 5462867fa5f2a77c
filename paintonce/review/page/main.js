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

let isPlaced = false;
let isCounting = false;

/** @param {boolean} isWritten whether the daemon has written something, or only time has passed */
function refresh(isWritten) {
  refreshTiles();
  if (!isCounting || !(isWritten || !state.progress?.finished)) return;
  if (isWritten || !state.found) relist();
  if (isWritten && !state.batch) refreshShelf();
  refreshProgress();
}

function startWhenReady() {
  if (!isPlaced && state.outline) {
    isPlaced = true;
    readPlace();
    startGrid();
    if (document.activeElement === document.body) grid.focus({ preventScroll: true });
  }
  if (!isCounting && (hasFirstTiles() || !state.order.length)) {
    isCounting = true;
    refresh(true);
  }
}

byId("shelf").hidden = Boolean(state.batch);
readFilter();
for (const start of [startHeader, startFilters, startNotices, startFooter, startViewer, startKeys, startClicks])
  start();
changed();
await list();
onChange(startWhenReady);
changed();
follow(refresh);
