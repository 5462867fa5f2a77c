// A short message that goes away by itself. Screen readers hear it too.

import { byId } from "./dom.js";

const element = byId("toast");
let timer = 0;

/** @param {string} text */
export function toast(text, isFault = false) {
  element.textContent = text;
  element.className = isFault ? "shown fault" : "shown";
  clearTimeout(timer);
  timer = setTimeout(() => element.classList.remove("shown"), isFault ? 8000 : 2500);
}

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));

/** @param {unknown} error */
export function complain(error) {
  toast(messageOf(error), true);
}
