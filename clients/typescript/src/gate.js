// One function behind the gate. It runs only once it is claimed, with the approved arguments.

import { revived, shown } from "./arguments.js";
import { claim, isOpen, report, withdraw } from "./calls.js";
import { inError, inResult } from "./edits.js";
import { outcomeOf } from "./endings.js";
import { DeskError, Pending, Refused } from "./errors.js";
import { reportable } from "./results.js";
import { asJsonSchema, requireFit } from "./schemas.js";

/** @import { Call, GatedOptions } from "../index.js" */
/** @import { Connection } from "./connection.js" */
/** @import { Session } from "./session.js" */

const MAX_DESCRIPTION = 10_000;

/**
 * What belongs to one use of a function.
 * @typedef {object} Use
 * @property {Session} session
 * @property {(approved: any) => unknown} run
 * @property {unknown} [given] The caller's arguments.
 * @property {Iterable<unknown>} [messages] Replaces the session's.
 * @property {AbortSignal} [signal]
 */

export class Gate {
  #connection;
  #options;

  /**
   * @param {Connection} connection
   * @param {GatedOptions<any, unknown> & { name: string }} options
   */
  constructor(connection, options) {
    this.#connection = connection;
    this.#options = options;
  }

  /** @param {Use} use */
  async call(use) {
    const { waitS } = this.#options;
    const { session, signal } = use;
    let call = await this.submit(use);
    try {
      call = await claim(this.#connection, call, { waitS, signal });
    } catch (error) {
      if (error instanceof Pending) {
        const withdrawn = await withdraw(this.#connection, call);
        return this.#unclaimed(new Refused(withdrawn, `Nobody let it run within ${waitS} s.`));
      }
      // In a named session, the next process comes back for the call. Otherwise nobody would.
      if (signal?.aborted && !session.isNamed) await withdraw(this.#connection, call, 0);
      return this.#unclaimed(error);
    }
    return this.#run(call, use);
  }

  /** @param {string} handle @param {Use} use */
  async resume(handle, use) {
    const { signal } = use;
    const call = await this.#connection.get(`/calls/${encodeURIComponent(handle)}`, { signal });
    if (call.tool !== this.#options.name) {
      throw new DeskError(`${handle} is a call to ${call.tool}, not to ${this.#options.name}.`);
    }
    return claim(this.#connection, call, { waitS: 0, signal }).then(
      (claimed) => this.#run(claimed, { ...use, given: call.proposed_arguments }),
      (error) => this.#unclaimed(error),
    );
  }

  /** @param {Omit<Use, "run">} use */
  async submit(use, { forLater = false } = {}) {
    const { name, description, parameters } = this.#options;
    const proposal = {
      tool: name,
      arguments: shown(use.given),
      description: description?.slice(0, MAX_DESCRIPTION).toWellFormed(),
      parameters: await asJsonSchema(parameters),
    };
    const call = await (forLater
      ? use.session.submitForLater(this.#connection, proposal, use)
      : use.session.submit(this.#connection, proposal, use));
    if (!call.by_caller && isOpen(call)) {
      await withdraw(this.#connection, call);
      throw new DeskError(`The desk runs ${call.tool} itself. Remove its executor there.`);
    }
    return call;
  }

  /** @param {unknown} error */
  #unclaimed(error) {
    const { onRefusal } = this.#options;
    if (error instanceof Refused && onRefusal) return onRefusal(error);
    throw error;
  }

  /** @param {Call} call @param {Use} use */
  async #run(call, { run, given, session, signal }) {
    const { parameters, onEdit } = this.#options;
    const leave = session.leave.bind(session);
    let result;
    try {
      const approved = revived(call.arguments, given);
      if (call.note) await requireFit(parameters, approved, given);
      result = await run(approved);
    } catch (error) {
      // Whoever interrupts a program must not have to wait for a desk that is away.
      const patienceS = signal?.aborted ? 0 : undefined;
      await report(this.#connection, call, outcomeOf(error, signal), patienceS);
      throw call.note ? inError(error, call.note, leave) : error;
    }
    await report(this.#connection, call, { result: reportable(result) });
    if (!call.note) return result;
    return onEdit ? onEdit(result, call.note) : inResult(result, call.note, leave);
  }
}
