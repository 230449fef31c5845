// A session: the calls that share a run, and the notes of edits that wait for its model.

import { randomUUID } from "node:crypto";

import { Unreachable, warn } from "./errors.js";
import { likeness } from "./json.js";
import { spoken } from "./results.js";
import { traceHeaders } from "./tracing.js";

/** @import { Call, SessionOptions } from "../index.js" */
/** @import { Connection } from "./connection.js" */
/** @typedef {{ messages?: Iterable<unknown>, signal?: AbortSignal }} Around */

const MAX_NOTES = 100;

export class Session {
  /** @type {string[]} */
  notes = [];
  /** @type {Promise<string | undefined>} The run that its first call began. */
  #run = Promise.resolve(undefined);
  /** @type {Map<string, number>} How often each call has been submitted without waiting. */
  #copies = new Map();

  /** @param {SessionOptions} options */
  constructor(options, { sharesRun = true } = {}) {
    this.options = options;
    this.sharesRun = sharesRun;
  }

  /**
   * @param {Connection} connection
   * @param {Record<string, unknown>} proposal The tool, its arguments, and what describes it.
   * @param {Around} around
   * @returns {Promise<Call>}
   */
  submit(connection, proposal, { messages, signal }) {
    const { id, user, context } = this.options;
    const said = spoken(messages ?? this.options.messages ?? []);
    const body = { ...names(id, user), context, messages: said, ...proposal };
    const headers = traceHeaders();
    const post = (/** @type {string | undefined} */ run) =>
      connection.post("/calls", { body: { ...body, run }, headers, signal });
    if (this.isNamed || !this.sharesRun) return post(undefined);
    // Parallel calls wait for the first, which begins the run. If it fails, the next one does.
    const known = this.#run;
    const call = known.then(post);
    const begun = call.then(({ run }) => run).catch(() => undefined);
    this.#run = known.then((run) => run ?? begun);
    return call;
  }

  /**
   * Nobody waits on such a call, so only its number keeps a twin from joining it.
   * @param {Connection} connection
   * @param {Record<string, unknown>} proposal
   * @param {Around} around
   */
  async submitForLater(connection, proposal, around) {
    if (!this.isNamed) {
      // An approval lasts as long as its request only in a session with a name.
      return this.submit(connection, { ...proposal, session: randomUUID() }, around);
    }
    const alike = likeness([proposal.tool, proposal.arguments]);
    const copy = this.#copies.get(alike) ?? 0;
    this.#copies.set(alike, copy + 1);
    return this.submit(connection, { ...proposal, copy }, around).catch((error) => {
      // The call may have arrived, so another try should join it.
      const isLast = this.#copies.get(alike) === copy + 1;
      if (error instanceof Unreachable && isLast) this.#copies.set(alike, copy);
      throw error;
    });
  }

  /** The desk chooses the run of a named session, and keeps its calls for the next process. */
  get isNamed() {
    return Boolean(names(this.options.id).session);
  }

  /** @param {string} note */
  leave(note) {
    this.notes = [...this.notes, note].slice(-MAX_NOTES);
    warn(`The result cannot carry this note. Pass it on from notes(): ${note}`);
  }
}

/** @param {unknown} session @param {unknown} [user] */
export function names(session, user) {
  return { session: String(session ?? "") || undefined, user: String(user ?? "") || undefined };
}
