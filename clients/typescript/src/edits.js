// The note that tells a model that a person edited its call.

import { isRecord } from "./json.js";

/**
 * Only text and plain objects can carry the note without breaking whoever reads them.
 * @param {unknown} result
 * @param {string} note
 * @param {(note: string) => void} leave Takes a note that could not be carried.
 */
export function inResult(result, note, leave) {
  if (typeof result === "string") return `${result}\n\n${note}`;
  if (isRecord(result)) return { ...result, agentdesk_note: note };
  leave(note);
  return result;
}

/**
 * Frameworks show a model only an error's message, so the note goes there.
 * @param {any} error
 * @param {string} note
 * @param {(note: string) => void} leave
 */
export function inError(error, note, leave) {
  if (typeof error?.message !== "string") return inResult(error, note, leave);
  const message = { value: `${error.message}\n\n${note}`, configurable: true, writable: true };
  if (!Reflect.defineProperty(error, "message", message)) leave(note);
  return error;
}
