// The address holds the filters, the cursor and the large view, so that Back and a reload keep the place.

import { changed, currentPosition, indexNear, onChange, state } from "./state.js";

const FILTERS = /** @type {const} */ (["verdict", "state", "model", "text"]);
let isGoingBack = false;
let isKeyHeld = false;

const asked = () => new URLSearchParams(location.search);

export function readFilter() {
  for (const name of FILTERS) state.filter[name] = asked().get(name) ?? "";
}

/** Call it once the order is known. From then on the address follows the state. */
export function readPlace() {
  const at = Number.parseInt(asked().get("at") ?? "", 10);
  if (!Number.isNaN(at)) state.cursor = indexNear(at);
  state.viewing = asked().has("view") && state.order.length > 0;
  state.take = Number(asked().get("take")) || 0;
  onChange(write);
  changed();
}

function write() {
  // Browsers ignore a page that writes its address at every repeat of a held key.
  if (isGoingBack || isKeyHeld) return;
  const wasViewing = asked().has("view");
  if (wasViewing && !state.viewing && history.state?.isOverGrid) {
    isGoingBack = true;
    return history.back();
  }
  const at = state.cursor || state.viewing ? currentPosition() : undefined;
  const fields = { batch: state.batch, ...state.filter, at: `${at ?? ""}`, view: state.viewing ? "large" : "" };
  const query = new URLSearchParams(Object.entries(fields).filter(([, value]) => value));
  if (state.viewing && state.take) query.set("take", `${state.take}`);
  if (`${query}` === `${asked()}`) return;
  const address = query.size ? `?${query}` : "./";
  if (state.viewing && !wasViewing) history.pushState({ isOverGrid: true }, "", address);
  else history.replaceState(history.state, "", address);
}

// The page's only two entries are the grid and the large view over it. The cursor goes with the user.
addEventListener("popstate", () => {
  if (!isGoingBack) state.viewing = asked().has("view") && state.order.length > 0;
  isGoingBack = false;
  changed();
});
addEventListener("keydown", (event) => {
  isKeyHeld = event.repeat;
});
for (const name of ["keyup", "blur"]) {
  addEventListener(name, () => {
    isKeyHeld = false;
    changed();
  });
}
