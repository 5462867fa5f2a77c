// Calls to `paintonce review`, and the WebSocket on which it says that something has changed.

import { changed, state } from "./state.js";
import { toast } from "./toast.js";

const RETRY_MS = 1000;
const LONGEST_REST_MS = 5000;
// Progress within a job, and a file that the user deletes, change nothing that the daemon writes.
const LOOK_AGAIN_MS = 5000;

export class Refusal extends Error {
  /** @param {number} status @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** @param {string} name @param {object} params @returns {Promise<any>} */
export async function call(name, params = {}) {
  const request = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(params) };
  const response = await fetch(`api/${name}`, request).catch(() => {
    throw new Error("paintonce review does not answer.");
  });
  if (!response.ok) throw new Refusal(response.status, await response.text());
  return response.json();
}

/** `news` hears whether the daemon has written something, or only time has passed. @param {(written: boolean) => void} news */
export function follow(news) {
  /** @type {WebSocket | null} */
  let socket = null;

  function connect() {
    if (socket || document.hidden) return;
    socket = new WebSocket(new URL("changes", location.href.replace(/^http/, "ws")));
    socket.onmessage = ({ data: revision }) => {
      if (revision && state.lost) toast("The daemon is back.");
      setLost(revision ? "" : "daemon");
      if (revision) news(true);
    };
    socket.onclose = () => {
      socket = null;
      setLost("server");
      setTimeout(connect, RETRY_MS);
    };
  }

  // A hidden tab costs the daemon nothing.
  document.addEventListener("visibilitychange", () => {
    if (document.hidden && socket) {
      socket.onclose = null;
      socket.close();
      socket = null;
    }
    connect();
  });
  setInterval(() => !document.hidden && !state.lost && news(false), LOOK_AGAIN_MS);
  connect();
}

/** @param {typeof state.lost} lost */
function setLost(lost) {
  state.lost = lost;
  changed();
}

/** About five times what it takes the daemon to count this many pictures. */
const restForSize = () => (state.outline?.positions.length ?? 0) / 20;

/**
 * Gives a function that runs the task soon, and never twice at once. It rests after each run, so that watching a
 * large batch leaves the daemon time to paint it.
 * @param {() => Promise<unknown>} task which deals with its own faults
 * @param {(took: number) => number} rest in milliseconds
 */
export function paced(task, rest = restForSize) {
  let isWanted = false;
  let isRunning = false;
  return async () => {
    isWanted = true;
    if (isRunning) return;
    isRunning = true;
    while (isWanted) {
      isWanted = false;
      const began = performance.now();
      await task();
      await new Promise((wake) => setTimeout(wake, Math.min(rest(performance.now() - began), LONGEST_REST_MS)));
    }
    isRunning = false;
  };
}
