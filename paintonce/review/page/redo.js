// The dialog for redoing the rejects. Only its last button spends, and only what the dialog shows.

/** @import {Offer} from "./types.js" */

import { byId, make, terms, withCommands } from "./dom.js";
import { call } from "./server.js";
import { changed, state } from "./state.js";
import { messageOf, toast } from "./toast.js";
import { allSent, forgetUndo } from "./verdicts.js";
import { count, number } from "./words.js";

const TYPING_MS = 300;
const MOST_NOTES = 5;
const dialog = byId("redo-dialog", HTMLDialogElement);
const words = byId("add", HTMLInputElement);
const route = byId("route", HTMLSelectElement);
const buy = byId("buy", HTMLButtonElement);
/** The one that may be bought now. @type {Offer | null} */
let offer = null;
let asking = 0;
/** Null until the user chooses: as the batch last ran. @type {boolean | null} */
let economy = null;

export function openRedo() {
  if (dialog.open || state.lost || state.fault) return;
  economy = null;
  byId("when").hidden = true;
  draw(null);
  dialog.showModal();
  quote();
}

async function quote(delay = 0, fault = "") {
  const mine = ++asking;
  withdraw();
  await Promise.all([allSent(), new Promise((wake) => setTimeout(wake, delay))]);
  if (mine !== asking) return;
  try {
    const answer = await call("quote", { name: state.batch, add: words.value, economy });
    if (mine === asking) draw(answer, fault);
  } catch (error) {
    if (mine === asking) draw(null, messageOf(error));
  }
}

function withdraw() {
  offer = null;
  buy.disabled = true;
}

/** @param {Offer | null} shown */
function draw(shown, fault = "") {
  offer = shown?.count ? shown : null;
  const unknown = fault ? "–" : "…";
  byId("offer").hidden = shown?.count === 0; // such a quote knows of no budget
  byId("offer").replaceChildren(
    ...terms([
      ["Pictures", shown ? number(shown.count) : unknown],
      ["Price", shown?.price ?? unknown],
      ["Worst case", shown?.worst ?? unknown],
      ["Budget left", shown ? shown.left || "no budget is set" : unknown],
    ]),
  );
  byId("redo-notes").replaceChildren(
    ...(fault ? [make("p", { "data-tone": "failed" }, ...withCommands(fault))] : []),
    ...(shown ? notesOn(shown) : []).map((note) => make("p", { "data-tone": "paused" }, ...withCommands(note))),
  );
  if (shown) drawRoutes(shown);
  buy.disabled = !offer;
  buy.textContent = offer ? `${offer.paid ? "Buy" : "Paint"} ${count(offer.count, "new take")}` : "Buy";
}

/** @param {Offer} shown */
function drawRoutes({ routes, economy: isEconomy }) {
  byId("when").hidden = !routes;
  for (const option of route.options)
    option.text = (option.value === "economy" ? routes?.economy : routes?.direct) ?? "";
  route.value = isEconomy ? "economy" : "direct";
}

/** @param {Offer} shown */
function notesOn({ count: pictures, skipped, may_run_out: mayRunOut }) {
  const redoing = state.found?.redoing;
  return [
    !pictures && !skipped.length ? "No picture is rejected, so there is nothing to redo." : "",
    mayRunOut ? "The budget may not cover them all. The rest wait for a rerun with a higher `--budget`." : "",
    pictures && redoing
      ? `A new take is already on its way for ${count(redoing, "reject")}. None is bought twice.`
      : "",
    ...skipped.slice(0, MOST_NOTES).map((reason) => `Left out: ${reason}`),
    skipped.length > MOST_NOTES ? "More were left out. `paintonce redo --dry-run` lists them." : "",
  ].filter(Boolean);
}

/** @param {MouseEvent} event */
async function confirm(event) {
  // The second click of a double click may have been meant for the button that opened the dialog.
  if (!offer || event.detail > 1) return;
  const confirmed = offer.quote;
  withdraw();
  try {
    const taken = await call("redo", { name: state.batch, quote: confirmed });
    forgetUndo();
    changed();
    dialog.close();
    toast(
      taken
        ? `Ordered ${count(taken, "new take")}.`
        : "Nothing more was bought: those are redone or no longer rejected.",
    );
  } catch (error) {
    if (dialog.open) quote(0, messageOf(error));
    else toast(messageOf(error), true);
  }
}

words.oninput = () => quote(TYPING_MS);
route.onchange = () => {
  economy = route.value === "economy";
  quote();
};
buy.onclick = confirm;
byId("cancel-redo").onclick = (event) => event.detail > 1 || dialog.close();
