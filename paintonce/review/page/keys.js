// What each key does, and the help that lists them. No key spends money.

import { byId, make } from "./dom.js";
import { textField } from "./filters.js";
import { below, grid, linesAScreen } from "./grid.js";
import { openRedo } from "./redo.js";
import { moveTo, selectAll, selectNone, setViewing } from "./selection.js";
import { state } from "./state.js";
import { judge, undo } from "./verdicts.js";
import { flip, stepTake, toggleSwitch } from "./viewer.js";
import { isZoomed, pan, setZoomed } from "./zoom.js";

const PAN = 0.1;
const help = byId("help", HTMLDialogElement);

/** @type {[string, string][]} */
const HELP = [
  ["← → ↑ ↓", "Move. Home, End, Page Up and Page Down go further"],
  ["P", "Keep, and move on"],
  ["X Delete", "Reject, and move on. Nothing is deleted"],
  ["U", "Clear the verdict"],
  ["Ctrl+Z", "Undo"],
  ["Shift+→", "Select a range, as Shift and a click do"],
  ["Ctrl+A", "Select all that match the filter"],
  ["Space E", "Open the large view"],
  ["Esc G", "Go back to the grid"],
  ["Z", "Zoom. Shift and the arrows then move the picture"],
  ["C", "Show the input photo beside the result"],
  ["\\", "Flip between the input photo and the result"],
  ["[ ]", "Show an earlier or a later take. P chooses it"],
  ["I", "Show or hide the details"],
  ["/", "Search"],
  ["R", "See the price of redoing the rejects"],
];

/** These repeat while the key is held. @param {boolean} shift @returns {Record<string, () => void>} */
function moves(shift) {
  const go = (/** @type {number} */ index) => moveTo(index, shift && !state.viewing);
  if (state.viewing && shift && isZoomed()) {
    return {
      arrowleft: () => pan(-PAN, 0),
      arrowright: () => pan(PAN, 0),
      arrowup: () => pan(0, -PAN),
      arrowdown: () => pan(0, PAN),
    };
  }
  return {
    arrowleft: () => go(state.cursor - 1),
    arrowright: () => go(state.cursor + 1),
    arrowup: () => go(below(-1)),
    arrowdown: () => go(below(1)),
    pageup: () => go(below(-linesAScreen())),
    pagedown: () => go(below(linesAScreen())),
    home: () => go(0),
    end: () => go(state.order.length - 1),
  };
}

/** @param {() => void} action */
const inViewer = (action) => () => (state.viewing ? action() : setViewing(true));

/** These act once for each press. @type {Record<string, () => void>} */
const ACTIONS = {
  p: () => judge("kept"),
  x: () => judge("rejected"),
  delete: () => judge("rejected"),
  u: () => judge(null),
  "ctrl+z": undo,
  "ctrl+a": () => state.viewing || selectAll(),
  " ": () => setViewing(!state.viewing),
  enter: () => setViewing(true),
  e: () => setViewing(true),
  g: () => setViewing(false),
  escape: () => (state.viewing ? setViewing(false) : selectNone()),
  z: inViewer(setZoomed),
  c: inViewer(() => toggleSwitch("compare")),
  i: inViewer(() => toggleSwitch("details")),
  "\\": inViewer(flip),
  "[": inViewer(() => stepTake(-1)),
  "]": inViewer(() => stepTake(1)),
  "/": () => textField.focus(),
  r: openRedo,
  "?": () => help.showModal(),
};

/** Whether the focused control has its own use for the key. @param {EventTarget | null} target @param {string} key */
function isTakenBy(target, key) {
  if (!(target instanceof HTMLElement)) return false;
  if (target.matches("select, [type=search]")) return true;
  if (target.matches("[type=radio]")) return key.startsWith("arrow") || key === " ";
  if (target.matches("#details")) return /^(arrowup|arrowdown|page|home|end)/.test(key);
  return target.matches("button, a") && (key === " " || key === "enter");
}

/** @param {KeyboardEvent} event */
function onKey(event) {
  if (event.isComposing || document.querySelector("dialog[open]")) return;
  // Many keyboards need AltGr or Option for a bracket or a backslash.
  const isSymbol = /^[[\]\\]$/.test(event.key) && event.altKey;
  if (event.altKey && !isSymbol) return;
  const key = ((event.ctrlKey || event.metaKey) && !isSymbol ? "ctrl+" : "") + event.key.toLowerCase();
  if (event.target === textField && ["enter", "escape", "arrowdown"].includes(key)) {
    event.preventDefault();
    return grid.focus();
  }
  if (isTakenBy(event.target, key) || (key === "ctrl+z" && event.shiftKey)) return;
  const move = moves(event.shiftKey)[key];
  const action = move ?? ACTIONS[key];
  if (!action) return;
  event.preventDefault();
  if (move && !state.viewing) grid.focus({ preventScroll: true });
  if (move || !event.repeat) action();
}

export function startKeys() {
  for (const [keys, meaning] of HELP) {
    byId("keys").append(make("dt", {}, ...keys.split(" ").map((key) => make("kbd", {}, key))), make("dd", {}, meaning));
  }
  byId("show-help").onclick = () => help.showModal();
  byId("close-help").onclick = () => help.close();
  addEventListener("keydown", onKey);
}
