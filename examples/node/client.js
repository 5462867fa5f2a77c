// A paintonce client, written from docs/protocol.md alone.
import { once } from "node:events";
import { createConnection } from "node:net";
import { homedir } from "node:os";
import { isAbsolute, join } from "node:path";
import { decode, encode } from "@msgpack/msgpack";

// A seed can need all 64 bits, which a Number would round. The schema has no "undefined".
const CODEC = { useBigInt64: true, ignoreUndefined: true };

/** An error reply, or the `error` of a job, which has no `kind` or `billed` of its own. */
export class PaintonceError extends Error {
  name = "PaintonceError";

  constructor({ kind = "PaintonceError", code, message, next_step = "", billed }) {
    super(message);
    Object.assign(this, { kind, code, nextStep: next_step, billed });
  }
}

function unavailable(message) {
  const next_step = "Run `paintonce status` to start the daemon, then try again with the same key.";
  return new PaintonceError({ kind: "DaemonUnavailable", code: "DAEMON_UNAVAILABLE", message, next_step });
}

function socketPath() {
  const { PAINTONCE_HOME, XDG_DATA_HOME = "" } = process.env;
  const data = isAbsolute(XDG_DATA_HOME) ? XDG_DATA_HOME : join(homedir(), ".local", "share");
  return join(PAINTONCE_HOME || join(data, "paintonce"), "paintonce.sock");
}

export async function connect() {
  const socket = createConnection(socketPath());
  await once(socket, "connect").catch((error) => {
    throw unavailable(`Cannot reach the daemon: ${error.message}`);
  });
  const client = new Client(socket);
  // Without `environ`, vendor keys and base URLs set in this shell would not reach the daemon.
  await client.call("hello", { protocol: 1, client: "node-example", environ: { ...process.env } });
  return client;
}

class Client {
  #socket;
  #calls = new Map(); // By id, because replies come in any order.
  #lastId = 0; // Id 0 stands for the whole connection.
  #unread = Buffer.alloc(0);
  #failure;

  constructor(socket) {
    this.#socket = socket;
    socket.on("data", (chunk) => this.#read(chunk));
    socket.on("error", (error) => this.#fail(unavailable(`The connection broke: ${error.message}`)));
    socket.on("close", () => this.#fail(unavailable("The connection to the daemon closed.")));
  }

  call(method, params = {}, onEvent) {
    return new Promise((resolve, reject) => {
      if (this.#failure) return reject(this.#failure);
      const id = ++this.#lastId;
      const body = encode({ id, method, params }, CODEC);
      const length = Buffer.alloc(4);
      length.writeUInt32BE(body.length);
      this.#calls.set(id, { resolve, reject, onEvent });
      this.#socket.write(Buffer.concat([length, body]));
    });
  }

  /** Resolves only if `select` has `ids`, once those jobs have ended. */
  subscribe(select, onJob) {
    return this.call("job.subscribe", { select }, (event) => event.jobs.forEach((job) => onJob(job)));
  }

  close() {
    this.#socket.destroy();
  }

  #read(chunk) {
    // A stream keeps no boundaries: a chunk may hold part of a frame, or several.
    this.#unread = Buffer.concat([this.#unread, chunk]);
    while (this.#unread.length >= 4) {
      const end = 4 + this.#unread.readUInt32BE();
      if (this.#unread.length < end) return;
      this.#dispatch(decode(this.#unread.subarray(4, end), CODEC));
      this.#unread = this.#unread.subarray(end);
    }
  }

  #dispatch({ id, result, error, event }) {
    if (id === 0) return this.#fail(new PaintonceError(error));
    const call = this.#calls.get(id);
    if (event) return call?.onEvent(event);
    this.#calls.delete(id);
    if (error) call?.reject(new PaintonceError(error));
    else call?.resolve(result);
  }

  #fail(error) {
    this.#failure ??= error; // The first failure is the cause; the close that follows says less.
    for (const call of this.#calls.values()) call.reject(this.#failure);
    this.#calls.clear();
  }
}
