// How the batch stands: its counts, its money and when it ends. The header's height never changes.

/** @import {Counts, Progress} from "./types.js" */

import { byId, make, redraw, setText } from "./dom.js";
import { call, paced } from "./server.js";
import { changed, onChange, state } from "./state.js";
import { complain } from "./toast.js";
import { capital, duration, number, STATES, total, when } from "./words.js";

export const refreshProgress = paced(async () => {
  state.progress = await call("status", { name: state.batch }).catch(() => state.progress);
  changed();
});

/** @param {Element} bar @param {Counts} counts */
export function drawBar(bar, counts) {
  redraw(bar, counts, () =>
    ["done", "flagged", "failed", "cancelled", "paused", "waiting"].map((name) => {
      const part = counts[name] ? make("span", { "data-state": name }) : null;
      if (part) part.style.flexGrow = `${counts[name]}`;
      return part;
    }),
  );
}

/** @param {Counts} counts */
export function describeCounts(counts) {
  const others = STATES.filter((name) => name !== "done" && name !== "waiting" && counts[name]);
  return [
    `${number(counts.done ?? 0)} of ${number(total(counts))} done`,
    ...others.map((name) => `${number(counts[name] ?? 0)} ${name}`),
  ].join(", ");
}

/** @param {Progress} progress */
function describeEnd({ finished, pauses, at_vendor: away, seconds_left: left, ended_at: ended }) {
  if (finished) return ended ? `Ended ${when(ended)}` : "";
  if (away) {
    const due = away.due * 1000 < Date.now() ? "was due" : "due";
    return `${number(away.count)} at the vendor since ${when(away.since)}, ${due} by ${when(away.due)}`;
  }
  if (left === null || left === undefined) return pauses.length ? "" : "End not known yet";
  if (pauses.length) return `Ends ${duration(left)} after it goes on`;
  return `Ends in ${duration(left)}${left < 60 ? "" : `, around ${when(Date.now() / 1000 + left)}`}`;
}

/** "Finished" is for a batch that has all its pictures. @param {Progress} progress @param {Counts} counts */
function stageOf({ finished, stalled }, counts) {
  if (finished) return counts.failed || counts.flagged || counts.cancelled ? "ended" : "finished";
  return stalled ? "paused" : "running";
}

function draw() {
  const counts = state.found?.states;
  const progress = state.batch && !state.fault ? state.progress : null;
  const stage = progress ? stageOf(progress, counts ?? {}) : "";
  const pill = byId("stage");
  pill.hidden = !stage || Boolean(state.lost);
  pill.dataset.tone = stage;
  setText(pill, capital(stage));
  byId("pause").hidden = stage !== "running" || Boolean(state.lost || progress?.pauses.some((each) => !each.queue));

  const figures = [
    counts && total(counts) ? describeCounts(counts) : "",
    progress ? `Spent ${progress.spent}` : "",
    progress?.left ? `${progress.left} left` : "",
    progress ? describeEnd(progress) : "",
  ].filter(Boolean);
  redraw(byId("figures"), figures, () => figures.map((text) => make("span", {}, text)));
  drawBar(byId("bar"), counts ?? {});
}

export function startHeader() {
  const name = state.batch || "Single paintings";
  document.title = state.batch ? `${name} · paintonce` : "paintonce";
  byId("name").textContent = name;
  byId("home").hidden = !state.batch;
  byId("pause").onclick = () => call("pause", { name: state.batch }).catch(complain);
  onChange(draw);
}
