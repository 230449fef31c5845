// A function's arguments on their way to the desk and back. What reviewers saw is what runs.

import { DeskError } from "./errors.js";
import { isRecord, mapValues, parse, stringify } from "./json.js";

/**
 * Copy the arguments as JSON. Whatever JSON would hide or change is refused.
 * @param {unknown} given
 * @returns {Record<string, unknown>}
 */
export function shown(given = {}) {
  if (!isRecord(given)) {
    throw new TypeError("A gated function takes its arguments as one plain object.");
  }
  const copy = parse(stringify(given)); // This comes first, because it refuses cycles.
  mapValues(given, requireShowable);
  return copy;
}

/** @param {any} value @param {string} path */
function requireShowable(value, path) {
  if (Array.isArray(value) || isRecord(value)) {
    mapValues(/** @type {any} */ (value), (item, key) => requireShowable(item, `${path}.${key}`));
    return;
  }
  const isAtom = value == null || ["string", "boolean", "bigint"].includes(typeof value);
  if (isAtom || Number.isFinite(value) || value.toJSON?.() != null) return;
  const kind = typeof value === "number" ? value : `of the type ${value.constructor?.name}`;
  throw new TypeError(`The argument ${path} is ${kind}, which JSON cannot show to a reviewer.`);
}

/**
 * Give approved values the types of those that the caller gave in their places.
 * @param {any} approved
 * @param {any} given
 * @returns {any}
 */
export function revived(approved, given, path = "") {
  if (typeof given?.toJSON === "function" && typeof given === "object" && approved !== null) {
    if (stringify(given) === stringify(approved)) return given;
    if (given instanceof Date && !Number.isNaN(Date.parse(approved))) return new Date(approved);
    throw unfit(approved, path, given.constructor.name);
  }
  if (Array.isArray(approved)) {
    const items = Array.isArray(given) ? given : [];
    return approved.map((item, at) => revived(item, items[at] ?? items[0], `${path}.${at}`));
  }
  if (isRecord(approved)) {
    return mapValues(approved, (item, key) => revived(item, given?.[key], `${path}.${key}`));
  }
  if (typeof given === "bigint" && typeof approved === "number") {
    if (Number.isInteger(approved)) return BigInt(approved);
    throw unfit(approved, path, "bigint");
  }
  if (typeof given === "number" && typeof approved === "bigint") {
    if (stringify(given) === stringify(approved)) return given;
    throw unfit(approved, path, "number");
  }
  return approved;
}

/** @param {unknown} approved @param {string} path @param {string} type */
function unfit(approved, path, type) {
  return new DeskError(
    `The call did not run. ${path.slice(1)} was approved as ${stringify(approved)}, ` +
      `which a ${type} cannot hold exactly.`,
  );
}
