// What needs the user: a pause, a delay or a lost daemon. They sit below the grid, so they move nothing in it.

/** @import {Pause} from "./types.js" */

import { button, byId, make, redraw, withCommands } from "./dom.js";
import { call } from "./server.js";
import { onChange, state } from "./state.js";
import { complain } from "./toast.js";

/** @param {string} tone @param {string} title @param {string} text @param {HTMLElement | false} [action] */
function notice(tone, title, text, action) {
  const words = make("p", {}, make("b", {}, title), " ", ...withCommands(text));
  return make("div", { class: "notice", "data-tone": tone }, words, action);
}

/** @param {Pause} pause */
function pauseNotice({ queue, batch, resumable, reason }) {
  const resume = () => call("resume", { queue, batch }).catch(complain);
  // For a pause on request, the button is the whole of the next step.
  const isOnlyResume = resumable && /^Run `paintonce resume [^`]*`\.$/.test(reason.next_step);
  const text = isOnlyResume ? reason.message : `${reason.message} ${reason.next_step}`;
  return notice("paused", "Paused.", text, resumable && button(batch ? "Resume" : `Resume ${queue}`, resume));
}

function build() {
  if (state.lost === "server") {
    return [notice("failed", "Lost paintonce review.", "If it was stopped, run it again and open its new link.")];
  }
  if (state.lost) {
    const start = button("Start it", () => call("start").catch(complain));
    return [
      notice("failed", "Lost the daemon.", "Your verdicts are safe, and the page goes on when it is back.", start),
    ];
  }
  const { pauses = [], trouble = "" } = state.progress ?? {};
  return [...pauses.map(pauseNotice), trouble && !pauses.length && notice("paused", "Delayed.", trouble)];
}

export function startNotices() {
  onChange(() => redraw(byId("notices"), [state.lost, state.progress?.pauses, state.progress?.trouble], build));
}
