// `Desk`, which puts a program's own functions behind the gate, and starts and follows runs.

import { AsyncLocalStorage } from "node:async_hooks";
import { types } from "node:util";

import { gatedTool } from "./ai-sdk.js";
import { Connection, WAIT_S } from "./connection.js";
import { events } from "./events.js";
import { Gate } from "./gate.js";
import { mapValues } from "./json.js";
import { Session, names } from "./session.js";

/** @import * as api from "../index.js" */

/** @implements {api.Desk} */
export class Desk {
  #connection;
  /** @type {AsyncLocalStorage<Session>} */
  #session = new AsyncLocalStorage();
  #outside = new Session({}, { sharesRun: false });
  /** @type {WeakMap<Function, { gate: Gate, fn: Function }>} What is behind each gated function. */
  #gated = new WeakMap();

  /** @param {api.DeskOptions} options */
  constructor(options = {}) {
    if (typeof options !== "object") throw new TypeError("Write new Desk({ url, token }).");
    this.#connection = new Connection(options);
  }

  /**
   * @param {(...given: any[]) => unknown} fn
   * @param {api.GatedOptions<any, any>} options
   * @returns {(...given: any[]) => Promise<any>}
   */
  gated(fn, options = {}) {
    if (typeof fn !== "function") throw new TypeError("Write desk.gated(fn, { name }).");
    if (types.isGeneratorFunction(fn)) {
      throw new TypeError("A generator cannot be gated: its work comes after it has returned.");
    }
    const name = options.name ?? fn.name;
    if (!name) throw new TypeError("This function has no name. Write desk.gated(fn, { name }).");
    const gate = new Gate(this.#connection, { ...options, name });
    const around = () => this.#around();

    /** @this {unknown} @param {unknown} given @param {unknown[]} rest */
    function gated(given, ...rest) {
      return gate.call({ ...around(), given, run: (approved) => fn.call(this, approved, ...rest) });
    }
    this.#gated.set(gated, { gate, fn });
    return Object.defineProperty(gated, "name", { value: name });
  }

  /** @param {Function} gated @param {unknown} [given] */
  async submit(gated, given) {
    const { gate } = this.#behind(gated);
    return (await gate.submit({ ...this.#around(), given }, { forLater: true })).id;
  }

  /**
   * @param {string} handle
   * @param {Function} gated
   * @param {unknown[]} rest
   * @returns {Promise<any>}
   */
  async resume(handle, gated, ...rest) {
    const { gate, fn } = this.#behind(gated);
    return gate.resume(handle, { ...this.#around(), run: (approved) => fn(approved, ...rest) });
  }

  /**
   * @template {Record<string, object>} Tools
   * @param {Tools} tools
   * @param {{ waitS?: number }} options
   */
  gatedTools(tools, { waitS } = {}) {
    const gated = mapValues(tools, (tool, name) =>
      gatedTool(tool, this.#connection, { name, waitS }, (signal) => this.#around(signal)),
    );
    return /** @type {Tools} */ (gated);
  }

  /**
   * @template Result
   * @param {api.SessionOptions} options
   * @param {() => Result} body
   */
  session(options, body) {
    return this.#session.run(new Session(options), body);
  }

  notes() {
    return this.#around().session.notes.splice(0);
  }

  /** @type {api.Desk["start"]} */
  start(agent, input, { context, session, user, messages } = {}) {
    const body = { agent, input, context, messages, ...names(session, user) };
    return this.#connection.post("/runs", { body });
  }

  /** @type {api.Desk["send"]} */
  send(runId, input, { interrupt = false } = {}) {
    return this.#connection.post(`${pathOf(runId)}/messages`, { body: { input, interrupt } });
  }

  /** @type {api.Desk["events"]} */
  events(runId, options = {}) {
    return events(this.#connection, `${pathOf(runId)}/events`, options);
  }

  /** @type {api.Desk["follow"]} */
  async *follow(runId, { signal } = {}) {
    for await (const event of this.events(runId, { signal })) {
      if (event.kind === "step") yield event.data;
    }
  }

  /** @type {api.Desk["wait"]} */
  async wait(runId, { signal } = {}) {
    const path = pathOf(runId);
    let run = await this.#connection.get(path, { signal });
    while (!run.ended_at) {
      const query = { wait: WAIT_S, status: run.status };
      run = await this.#connection.get(path, { query, signal });
    }
    return run;
  }

  /** @param {Function} gated */
  #behind(gated) {
    const found = this.#gated.get(gated);
    if (!found) throw new TypeError("Give a function that this desk's gated() has returned.");
    return found;
  }

  /**
   * The current session, and one signal for all that may interrupt a call in it.
   * @param {AbortSignal} [own]
   */
  #around(own) {
    const session = this.#session.getStore() ?? this.#outside;
    const { signal } = session.options;
    return { session, signal: own && signal ? AbortSignal.any([own, signal]) : (own ?? signal) };
  }
}

/** @param {string} runId */
function pathOf(runId) {
  return `/runs/${encodeURIComponent(runId)}`;
}
