// Numbers and times in words.

/** @import {Counts} from "./types.js" */

export const STATES = ["done", "waiting", "paused", "failed", "flagged", "cancelled"];

/** @param {number} value */
export const number = (value) => value.toLocaleString("en");

/** @param {number} value @param {string} noun */
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;

/** @param {string} text */
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** @param {Counts} counts */
export const total = (counts) => Object.values(counts).reduce((/** @type {number} */ sum, n) => sum + (n ?? 0), 0);

/** As "14:02", "tomorrow 14:02" or "3 Jan 14:02". @param {number} seconds since the epoch */
export function when(seconds) {
  const date = new Date(seconds * 1000);
  const days = Math.round((new Date(date).setHours(0, 0, 0, 0) - new Date().setHours(0, 0, 0, 0)) / 86_400_000);
  const time = date.toLocaleTimeString("en-GB", { hour: "2-digit", minute: "2-digit" });
  if (days === 0) return time;
  if (Math.abs(days) === 1) return `${days > 0 ? "tomorrow" : "yesterday"} ${time}`;
  return `${date.toLocaleDateString("en-GB", { day: "numeric", month: "short" })} ${time}`;
}

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds < 60) return "under a minute";
  return seconds < 5400 ? `about ${Math.round(seconds / 60)} min` : `about ${Math.round(seconds / 3600)} h`;
}
