// A function's result and its conversation, as the desk takes them. No value is refused here.

import { explain } from "./endings.js";
import { isRecord, mapValues } from "./json.js";

/** @type {Record<string, string | undefined>} */
const ROLES = { user: "user", human: "user", assistant: "assistant", ai: "assistant" };

/**
 * Copy the result as JSON. Streams and iterators are only named, since reading uses them up.
 * @param {unknown} result
 */
export function reportable(result) {
  try {
    return plain(result, []);
  } catch (error) {
    return `[The tool answered, but its result is not JSON: ${explain(error)}]`;
  }
}

/**
 * @param {any} value
 * @param {unknown[]} around The objects that hold the value, which reveal a cycle.
 * @returns {unknown}
 */
function plain(value, around) {
  if (typeof value === "number") return Number.isFinite(value) ? value : String(value);
  if (typeof value === "function" || typeof value === "symbol") return `[${typeof value}]`;
  if (typeof value !== "object" || value === null) return value ?? null;
  const kind = value.constructor?.name || value[Symbol.toStringTag];
  if (around.includes(value)) return `[the enclosing ${kind}]`;
  const inner = (/** @type {unknown} */ item) => plain(item, [...around, value]);
  if (ArrayBuffer.isView(value) || value instanceof ArrayBuffer) {
    if (/^Float|Int|Uint(16|32)/.test(kind)) return Array.from(/** @type {any} */ (value), inner);
    return `[binary data, ${value.byteLength} bytes: not kept]`;
  }
  if (value instanceof Error) return explain(value);
  if (value instanceof Response) return `[Response, HTTP ${value.status}, left unread]`;
  if (typeof value.toJSON === "function") return inner(value.toJSON());
  if (value instanceof Map) return inner(Object.fromEntries(value));
  if (Array.isArray(value) || value instanceof Set) return Array.from(value, inner);
  if (value[Symbol.asyncIterator] ?? value[Symbol.iterator]) return `[${kind}, left unread]`;
  return isRecord(value) || Object.keys(value).length ? mapValues(value, inner) : `[${kind}]`;
}

/**
 * Extract what the user and the model last said from any framework's messages.
 * @param {Iterable<any>} messages
 */
export function spoken(messages) {
  const found = [...messages].slice(-200).map((message) => {
    const parts = [message?.content ?? message?.parts].flat();
    const texts = parts.map((part) => (part?.type === "reasoning" ? null : (part?.text ?? part)));
    const content = texts.filter((text) => typeof text === "string").join("\n");
    return { role: ROLES[message?.role ?? message?.type], content: content.slice(0, 10_000) };
  });
  return found.filter(({ role, content }) => role && content).slice(-40);
}
