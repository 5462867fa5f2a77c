// One connection to the paintonce daemon, as docs/protocol.md describes it.

import { once } from "node:events";
import net from "node:net";
import os from "node:os";
import path from "node:path";

import { decode, encode } from "@msgpack/msgpack";

const PROTOCOL = 1;

export class PaintonceError extends Error {
  constructor({ kind, code, message, next_step, billed }) {
    super(`${message} ${next_step}`.trim());
    Object.assign(this, { kind, code, billed });
  }
}

export function socketPath({ PAINTONCE_HOME, XDG_DATA_HOME = "" } = process.env) {
  const data = path.isAbsolute(XDG_DATA_HOME) ? XDG_DATA_HOME : path.join(os.homedir(), ".local/share");
  return path.join(PAINTONCE_HOME || path.join(data, "paintonce"), "paintonce.sock");
}

export class Connection {
  #socket;
  #unread = Buffer.alloc(0);
  #calls = new Map();
  #lastId = 0;

  static async open(client) {
    const socket = net.connect(socketPath());
    await once(socket, "connect").catch(() => {
      throw new Error(`No daemon answers at ${socketPath()}. Run \`paintonce status\` to start it.`);
    });
    const connection = new Connection(socket);
    await connection.call("hello", { protocol: PROTOCOL, client, environ: { ...process.env } });
    return connection;
  }

  constructor(socket) {
    this.#socket = socket;
    socket.on("data", (data) => this.#receive(data));
    socket.on("error", () => {}); // "close" follows
    socket.on("close", () => this.#failAll(lost()));
  }

  call(method, params = {}, onEvent = () => {}) {
    return new Promise((resolve, reject) => {
      if (!this.#socket.writable) return reject(lost());
      const id = ++this.#lastId;
      const body = encode({ id, method, params }, { ignoreUndefined: true });
      const length = Buffer.alloc(4);
      length.writeUInt32BE(body.length);
      this.#calls.set(id, { resolve, reject, onEvent });
      this.#socket.write(Buffer.concat([length, body]));
    });
  }

  close() {
    this.#socket.destroy();
  }

  #receive(data) {
    this.#unread = Buffer.concat([this.#unread, data]);
    while (this.#unread.length >= 4) {
      const end = 4 + this.#unread.readUInt32BE();
      if (this.#unread.length < end) return;
      const reply = decode(this.#unread.subarray(4, end));
      this.#unread = this.#unread.subarray(end);
      this.#dispatch(reply);
    }
  }

  #dispatch({ id, result, error, event }) {
    if (id === 0) return this.#failAll(new PaintonceError(error));
    const call = this.#calls.get(id);
    if (event) return call.onEvent(event);
    this.#calls.delete(id);
    if (error) call.reject(new PaintonceError(error));
    else call.resolve(result);
  }

  #failAll(error) {
    for (const call of this.#calls.values()) call.reject(error);
    this.#calls.clear();
  }
}

function lost() {
  return new Error("The connection was lost. Repeat the call with the same key; it buys nothing twice.");
}
