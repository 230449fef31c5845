// JSON that keeps every integer. One that a number would round is a bigint.

import { randomUUID } from "node:crypto";

// Node 20 neither shows a reviver a number's digits nor writes raw JSON, so a large integer
// passes through the built-in functions as a string that begins with this mark.
const MARK = randomUUID();
const MARKED = new RegExp(`"${MARK}(-?\\d+)"`, "g");
const ESCAPE_QUOTE_OR_NUMBER = /\\.|"|-?\d[\d.eE+-]*/g;

/**
 * @param {string} text
 * @returns {any}
 */
export function parse(text) {
  if (!/\d{16}/.test(text)) return JSON.parse(text);
  let isInString = false;
  const marked = text.replace(ESCAPE_QUOTE_OR_NUMBER, (token) => {
    if (token === '"') isInString = !isInString;
    const isLarge = !isInString && /^-?\d+$/.test(token) && !Number.isSafeInteger(Number(token));
    return isLarge ? `"${MARK}${token}"` : token;
  });
  return JSON.parse(marked, (_, value) =>
    typeof value === "string" && value.startsWith(MARK) ? BigInt(value.slice(MARK.length)) : value,
  );
}

/** @param {unknown} value */
export function stringify(value) {
  /** @this {any} @param {string} key @param {unknown} item */
  function marking(key, item) {
    // A program may have given bigints a `toJSON`, so the holder is asked for the original.
    return typeof this[key] === "bigint" ? MARK + this[key] : item;
  }
  return (JSON.stringify(value, marking) ?? "null").replace(MARKED, "$1");
}

/**
 * Whether the value is an object literal, of this realm or another.
 * @param {unknown} value
 * @returns {value is Record<string, any>}
 */
export function isRecord(value) {
  if (typeof value !== "object" || value === null) return false;
  const prototype = Object.getPrototypeOf(value);
  return prototype === null || Object.getPrototypeOf(prototype) === null;
}

/**
 * @template Before, After
 * @param {Record<string, Before>} record
 * @param {(value: Before, key: string) => After} change
 */
export function mapValues(record, change) {
  return Object.fromEntries(Object.entries(record).map(([key, item]) => [key, change(item, key)]));
}

/**
 * A text that is the same for equal JSON values, whatever the order of their keys.
 * @param {unknown} value
 * @returns {string}
 */
export function likeness(value) {
  if (Array.isArray(value)) return `[${value.map(likeness)}]`;
  return isRecord(value) ? `{${Object.entries(value).map(likeness).sort()}}` : stringify(value);
}
