// Requests to a desk, which are sent again while it is away.

import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";

import { explain } from "./endings.js";
import { DeskError, Unreachable } from "./errors.js";
import { parse, stringify } from "./json.js";

export const WAIT_S = 20;
export const PAUSE_MS = 500;
const ANSWER_S = 60;

/**
 * @typedef {object} Sending
 * @property {unknown} [body]
 * @property {{ wait?: number, status?: string }} [query]
 * @property {Record<string, string>} [headers]
 * @property {AbortSignal} [signal]
 * @property {number} [patienceS] Replaces the connection's. Infinity does not keep Node alive.
 */

export class Connection {
  #url;
  #token;
  #patienceS;

  /** @param {import("../index.js").DeskOptions} options */
  constructor({ url, token, patienceS = 60 }) {
    this.#url = (url || process.env.AGENTDESK_URL || "http://127.0.0.1:8000").replace(/\/+$/, "");
    this.#token = (token || process.env.AGENTDESK_TOKEN || "").trim();
    this.#patienceS = patienceS;
    if (!/^https?:\/\//i.test(this.#url) || !URL.canParse(this.#url)) {
      throw new DeskError(`The desk's address must be an http or https URL, not ${this.#url}.`);
    }
    if (!this.#token) throw new DeskError("Give a token, or set AGENTDESK_TOKEN.");
    if (/[^!-~]/.test(this.#token)) throw new DeskError("The token has a character that none has.");
  }

  /** @param {string} path @param {Sending} [sending] */
  get(path, sending = {}) {
    return this.#send("GET", path, sending, bodyOf);
  }

  /** @param {string} path @param {Sending} [sending] */
  post(path, sending = {}) {
    const headers = { ...sending.headers, "Idempotency-Key": randomUUID() }; // Retries share it.
    return this.#send("POST", path, { ...sending, headers }, bodyOf);
  }

  /**
   * The body of a stream of events, or null if there is nothing left to read.
   * @param {string} path
   * @param {Sending} sending
   */
  stream(path, sending) {
    return this.#send("GET", path, sending, async (response) => {
      const isStream = response.headers.get("Content-Type")?.startsWith("text/event-stream");
      if ((response.ok && isStream) || response.status === 204) return response.body;
      await bodyOf(response);
      throw notADesk(response);
    });
  }

  /**
   * @template Answer
   * @param {string} method
   * @param {string} path
   * @param {Sending} sending
   * @param {(response: Response) => Promise<Answer>} read
   * @returns {Promise<Answer>}
   */
  async #send(method, path, sending, read) {
    const { body, query = {}, signal, patienceS = this.#patienceS } = sending;
    const url = new URL(`${this.#url}/api/v1${path}`);
    for (const [name, value] of Object.entries(query)) url.searchParams.set(name, String(value));
    const own = { Authorization: `Bearer ${this.#token}`, "Content-Type": "application/json" };
    /** @type {RequestInit} */
    const request = {
      method,
      headers: { ...sending.headers, ...own },
      body: body === undefined ? undefined : stringify(body),
      redirect: "manual",
    };
    for (let deadline; ; await sleep(PAUSE_MS, null, { ref: sending.patienceS !== Infinity })) {
      signal?.throwIfAborted();
      const attempt = new AbortController();
      const giveUp = () => attempt.abort();
      const timer = setTimeout(giveUp, ((query.wait ?? 0) + ANSWER_S) * 1000);
      // A POST is never cut short, since its caller must learn what it did.
      if (method === "GET") signal?.addEventListener("abort", giveUp);
      let cause;
      try {
        const response = await fetch(url, { ...request, signal: attempt.signal });
        const isBusy = response.status === 429 && response.headers.has("Retry-After");
        if (response.status < 500 && !isBusy) return await read(response);
        await response.body?.cancel();
        if (isBusy) continue;
        cause = `HTTP ${response.status}`;
      } catch (error) {
        if (error instanceof DeskError) throw error;
        signal?.throwIfAborted();
        cause = /** @type {Error} */ (error).cause ?? error;
      } finally {
        clearTimeout(timer);
        signal?.removeEventListener("abort", giveUp);
      }
      deadline ??= performance.now() + patienceS * 1000;
      if (performance.now() >= deadline) {
        const message = `The desk at ${this.#url} cannot be reached: ${explain(cause)}`;
        throw new Unreachable(message, { cause });
      }
    }
  }
}

/** @param {Response} response @returns {Promise<any>} */
async function bodyOf(response) {
  const text = await response.text();
  let body;
  try {
    body = parse(text);
  } catch {
    throw notADesk(response);
  }
  if (response.ok) return body;
  if (!body?.error?.message) throw notADesk(response);
  throw new DeskError(body.error.message, { status: response.status });
}

/** @param {Response} response */
function notADesk({ url, status }) {
  return new DeskError(`${url} answered HTTP ${status}, but not as a desk does.`, { status });
}
