// Keeping, rejecting and undoing. Verdicts go to the daemon one after another, in the order in which they were given.

/** @import {Take, Tile, Verdict} from "./types.js" */

import { isCursorOnScreen, revealCursor } from "./grid.js";
import { isListing } from "./listing.js";
import { moveTo, selectNone } from "./selection.js";
import { call } from "./server.js";
import { changed, currentPosition, indexNear, state } from "./state.js";
import { fetchJudgeable, MOST_A_CALL, promise, takeOf, tileAt, verdictOf } from "./tiles.js";
import { complain, toast } from "./toast.js";
import { count, number } from "./words.js";

/** @typedef {{verdict: Verdict, jobs: string[]}} Marking */

/** What takes back each action, the latest last. @type {{position: number, markings: Marking[]}[]} */
const undoing = [];
/** @type {Promise<unknown>} */
let queue = Promise.resolve();
let unsent = 0;

export const canUndo = () => undoing.length > 0;

/** Resolves when every verdict so far has been answered. */
export const allSent = () => queue;

/** After a redo, an undo could choose an old take back or cancel a new one. */
export function forgetUndo() {
  undoing.length = 0;
}

/** For the selection, or else for the picture at the cursor, which then moves on. @param {Verdict} verdict */
export function judge(verdict) {
  if (!isReady()) return;
  if (isListing()) return toast("Nothing was judged, as the filter is still being applied.");
  if (state.selected.size) return judgeMany([...state.selected], verdict);
  if (!state.viewing && !isCursorOnScreen()) {
    revealCursor();
    return toast("This is the picture that a verdict is for. Give it again.");
  }
  const tile = tileAt(currentPosition());
  if (tile && judgeOne(tile, takeOf(tile, state.viewing ? state.take : 0), verdict) && verdict) {
    // Choosing another take is not moving on: the user wants to see that it worked.
    if (takeOf(tile, state.take) === takeOf(tile)) moveTo(state.cursor + 1);
  }
}

/** Gives whether it could. @param {Tile} tile @param {Take} take @param {Verdict} verdict */
export function judgeOne(tile, take, verdict) {
  if (!isReady()) return false;
  if (!take.can_judge) {
    toast("There is no picture here to judge.");
    return false;
  }
  const chosen = takeOf(tile);
  const markings = [{ verdict: verdictOf(take), jobs: [take.job] }];
  // Only keeping chooses a take, so that is how the earlier one is chosen back.
  if (take !== chosen && chosen.can_judge && (verdict === "kept" || verdictOf(take) === "kept")) {
    markings.push({ verdict: "kept", jobs: [chosen.job] }, { verdict: verdictOf(chosen), jobs: [chosen.job] });
  }
  undoing.push({ position: tile.position, markings });
  send({ verdict, jobs: [take.job] });
  return true;
}

export function undo() {
  if (!isReady()) return;
  const last = undoing.pop();
  if (!last) return toast("There is nothing to undo.");
  moveTo(indexNear(last.position));
  // In its turn, since the action itself may still be finding out what it changes.
  inTurn(async () => {
    for (const marking of last.markings) await mark(marking, promise(marking.jobs, marking.verdict));
    toast("Undone.");
  });
}

function isReady() {
  if (state.lost) toast("Nothing can be judged until the daemon is back.", true);
  return !state.lost;
}

/** @param {number[]} positions @param {Verdict} verdict */
function judgeMany(positions, verdict) {
  /** @type {Marking[]} */
  const markings = [];
  undoing.push({ position: currentPosition() ?? 0, markings });
  selectNone();
  inTurn(async () => {
    let judged = 0;
    for (let start = 0; start < positions.length; start += MOST_A_CALL) {
      if (start) toast(`${number(start)} of ${number(positions.length)}…`);
      const takes = await fetchJudgeable(positions.slice(start, start + MOST_A_CALL));
      const changing = takes.filter((take) => take.verdict !== verdict);
      for (const before of new Set(changing.map((take) => take.verdict))) {
        markings.push({ verdict: before, jobs: changing.filter((t) => t.verdict === before).map((t) => t.job) });
      }
      const jobs = changing.map((take) => take.job);
      if (jobs.length) await mark({ verdict, jobs }, promise(jobs, verdict));
      judged += takes.length;
    }
    const done = verdict === "kept" ? "Kept" : verdict === "rejected" ? "Rejected" : "Cleared";
    const left = positions.length - judged;
    toast(`${done} ${count(judged, "picture")}.${left ? ` ${count(left, "empty place")} stayed unjudged.` : ""}`);
  });
}

/** @param {Marking} marking */
function send(marking) {
  const answered = promise(marking.jobs, marking.verdict);
  inTurn(() => mark(marking, answered));
}

/** @param {Marking} marking @param {() => void} answered */
function mark(marking, answered) {
  return call("judge", { name: state.batch, ...marking }).finally(answered);
}

/** @param {() => Promise<unknown>} task */
function inTurn(task) {
  unsent++;
  queue = queue
    .then(task)
    .catch(complain)
    .finally(() => {
      unsent--;
      changed();
    });
}

// Leaving now would lose verdicts that the page already shows.
addEventListener("beforeunload", (event) => {
  if (unsent) event.preventDefault();
});
