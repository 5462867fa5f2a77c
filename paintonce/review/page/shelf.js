// The list of batches. A batch is counted only when its card is on the screen.

/** @import {Cover} from "./types.js" */

import { byId, make, redraw, thumbnail } from "./dom.js";
import { describeCounts, drawBar } from "./header.js";
import { call, paced } from "./server.js";
import { number } from "./words.js";

/** @type {Map<Element, string>} */
const names = new Map();
/** @type {Set<Element>} */
const visible = new Set();
const watcher = new IntersectionObserver((entries) => {
  for (const { target, isIntersecting } of entries) {
    if (!isIntersecting) visible.delete(target);
    else if (visible.add(target) && !target.hasAttribute("data-filled")) fill(target);
  }
});

export const refreshShelf = paced(listBatches, (took) => 4 * took);

async function listBatches() {
  /** @type {string[] | null} */
  const batches = await call("batches").catch(() => null);
  if (!batches) return;
  byId("no-batches").hidden = batches.length > 0;
  redraw(byId("batches"), batches, () => {
    watcher.disconnect();
    names.clear();
    visible.clear();
    return batches.map(card);
  });
  for (const each of [...visible]) await fill(each);
}

/** @param {string} name */
function card(name) {
  const link = make(
    "a",
    { href: `?${new URLSearchParams({ batch: name })}` },
    make("span", { class: "covers" }),
    make("b", { dir: "auto", title: name }, name),
    make("small", {}),
    make("span", { class: "bar" }),
  );
  names.set(link, name);
  watcher.observe(link);
  return make("li", {}, link);
}

/** @param {Element} link */
async function fill(link) {
  /** @type {Cover | null} */
  const cover = await call("cover", { name: names.get(link) }).catch(() => null);
  const [covers, , counts, bar] = link.children;
  if (!(cover && covers && counts && bar)) return;
  const judged = ["kept", "rejected"].flatMap((name) =>
    cover.verdicts[name] ? `${number(cover.verdicts[name])} ${name}` : [],
  );
  link.toggleAttribute("data-filled", true);
  counts.textContent = [describeCounts(cover.states), ...judged].join(", ");
  redraw(covers, cover.images, () => cover.images.map((id) => thumbnail(id)));
  drawBar(bar, cover.states);
}
