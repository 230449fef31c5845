// What a thrown error says about a function's effect. Silence is never taken for failure.

import { inspect } from "node:util";

// Libraries have errors of their own for a time-out or a lost connection. These are their
// classes, names and codes.
const SILENT_KIND = new RegExp(
  "time_?out|timedout|deadline_?exceeded|abort_?err|(conn|request|err_)aborted|" +
    "^(err_)?cancel(l?ed)?(error)?$|ECONNRESET|EPIPE|ENETRESET|socket|premature_?close|" +
    "connection_?(lost|closed|ended|destroyed)|NetworkError|^HPE_|^ERR_HTTP2_|LENGTH_MISMATCH",
  "i",
);
// Database drivers and hand-written time limits throw a bare Error, so only its words tell.
const SILENT_WORDS = new RegExp(
  "timed out|time-?out( of| after| exceeded| expired|\\W*$)|DEADLINE_EXCEEDED|socket hang up|" +
    "ECONNRESET|connection (was |is |has been )?(closed|lost|reset|terminated|dropped)|" +
    "closed the connection|lost connection|terminating connection|gone away",
  "i",
);

/**
 * The outcome to report for an error.
 * @param {unknown} error
 * @param {AbortSignal} [signal] Its reason may be any value, and is still an interruption.
 */
export function outcomeOf(error, signal) {
  const chain = [...causes(error)];
  const reasons = signal?.aborted ? [signal.reason] : [];
  const silence = chain.findIndex((each) => isSilence(each) || reasons.includes(each));
  const cause = silence < 0 ? /** @type {any} */ (error)?.cause : chain[silence];
  const said = [...new Set([error, cause ?? error])].map(explain).join(", caused by ");
  return silence < 0 ? { error: said } : { no_answer: said };
}

/** @param {any} error @returns {string} */
export function explain(error) {
  if (typeof error?.message !== "string") return typeof error === "string" ? error : inspect(error);
  const members = Array.isArray(error.errors) ? error.errors.map(String).join("; ") : "";
  return [error.name, error.message || members].filter(Boolean).join(": ");
}

/**
 * The error, the members of an aggregate, and the causes of each.
 * @param {unknown} error
 */
function causes(error) {
  const found = new Set(/** @type {any[]} */ ([error]));
  for (const each of found) {
    const related = [each?.cause, each?.errors, each?.error, each?.suppressed, each?.detail];
    for (const other of related.flat()) if (other != null) found.add(other);
  }
  return found;
}

/** @param {any} error */
function isSilence(error) {
  if (typeof error !== "object" || error === null) return SILENT_WORDS.test(String(error));
  const kinds = [error.name, error.code, error.constructor?.name];
  if (kinds.some((kind) => typeof kind === "string" && SILENT_KIND.test(kind))) return true;
  if (typeof error.message === "string" && SILENT_WORDS.test(error.message)) return true;
  if (typeof error.signal === "string") return true; // A signal killed a child process.
  return isSilentStatus(error.response ?? error.$response ?? error);
}

/**
 * An error that carries an HTTP status says no more than that status does.
 * @param {any} reply
 */
function isSilentStatus(reply) {
  const status = [reply.status, reply.statusCode].find(Number.isInteger);
  const headers = reply.headers ?? reply.responseHeaders;
  if (status === 503 && (headers?.get?.("retry-after") ?? headers?.["retry-after"])) return false;
  return (status >= 300 && status < 400) || (status >= 500 && status < 600);
}
