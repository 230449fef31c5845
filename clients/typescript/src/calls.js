// The exchanges about one submitted call: waiting for it, claiming it, and reporting its outcome.

import { WAIT_S } from "./connection.js";
import { DeskError, Pending, Refused, Unreachable, warn } from "./errors.js";
import { mapValues, stringify } from "./json.js";

/** @import { Call } from "../index.js" */
/** @import { Connection } from "./connection.js" */

const EXCERPT = 30_000;

/**
 * Wait for the decision, and claim the call. Only the returned arguments may run.
 * It throws `Pending` once `waitS` has passed.
 * @param {Connection} connection
 * @param {Call} call
 * @param {{ waitS?: number, signal?: AbortSignal }} limits
 * @returns {Promise<Call>}
 */
export async function claim(connection, call, { waitS = Infinity, signal }) {
  const deadline = performance.now() + waitS * 1000;
  const path = `/calls/${call.id}`;
  while (isOpen(call)) {
    const leftS = Math.max(0, deadline - performance.now()) / 1000;
    let wait = Math.min(leftS, WAIT_S);
    if (call.status === "approved") {
      try {
        return await connection.post(`${path}/claim`, { signal });
      } catch (error) {
        if (!hasStatus(error, 409)) throw error;
      }
      wait = Math.min(wait, 1); // The call is halted, needs a new approval, or is taken.
    }
    call = await connection.get(path, { query: { wait, status: call.status }, signal });
    if (!leftS && isOpen(call)) throw new Pending(call);
  }
  throw new Refused(call);
}

/**
 * A call that cannot be withdrawn is left to expire.
 * @param {Connection} connection
 * @param {Call} call
 * @param {number} [patienceS]
 * @returns {Promise<Call>}
 */
export function withdraw(connection, call, patienceS) {
  return connection.post(`/calls/${call.id}/cancel`, { patienceS }).catch(() => call);
}

/**
 * If the desk is away, the program goes on, and the outcome is reported once the desk is back.
 * @param {Connection} connection
 * @param {Call} call
 * @param {Record<string, unknown>} outcome
 * @param {number} [patienceS]
 * @returns {Promise<void>}
 */
export async function report(connection, call, outcome, patienceS) {
  const send = (/** @type {unknown} */ body) =>
    connection.post(`/calls/${call.id}/result`, { body, patienceS });
  try {
    await send(outcome).catch((error) => {
      if (!hasStatus(error, 413)) throw error;
      return send(mapValues(outcome, beginning));
    });
  } catch (error) {
    if (error instanceof Unreachable) {
      warn(`${call.id} ran, and will be reported once the desk is back.`);
      void report(connection, call, outcome, Infinity);
    } else if (!hasStatus(error, 409)) {
      // A 409 means that an earlier try got through.
      warn(`${call.id} ran, but its outcome could not be reported: ${error}`);
    }
  }
}

/** @param {Call} call */
export function isOpen({ status }) {
  return status === "pending" || status === "approved";
}

/** @param {unknown} error @param {number} status */
function hasStatus(error, status) {
  return error instanceof DeskError && error.status === status;
}

/** @param {unknown} said */
function beginning(said) {
  const text = typeof said === "string" ? said : stringify(said);
  const size = text.length.toLocaleString("en");
  return `[Too large to report: ${size} characters. It begins:]\n${text.slice(0, EXCERPT)}`;
}
