// A run's server-sent events. A stream that breaks is opened again where it left off.

import { setTimeout as sleep } from "node:timers/promises";

import { PAUSE_MS } from "./connection.js";
import { parse } from "./json.js";

/**
 * Yield each event until the run has ended.
 * @param {import("./connection.js").Connection} connection
 * @param {string} path
 * @param {{ after?: string, signal?: AbortSignal }} options
 * @returns {AsyncGenerator<import("../index.js").RunEvent, void, undefined>}
 */
export async function* events(connection, path, { after = "", signal }) {
  for (; ; await sleep(PAUSE_MS)) {
    const headers = { Accept: "text/event-stream", ...(after && { "Last-Event-ID": after }) };
    const body = await connection.stream(path, { headers, signal });
    if (!body) return;
    /** @type {Record<string, string>} */
    let fields = {};
    for await (const line of lines(body, signal)) {
      if (line) {
        const [, name, value] = /** @type {string[]} */ (/^([^:]*):? ?(.*)$/s.exec(line));
        fields[name] = name === "data" && fields.data ? `${fields.data}\n${value}` : value;
        continue;
      }
      // Only an event that came whole counts as seen.
      const { id, event: kind, data } = fields;
      fields = {};
      after = id || after;
      if (!data) continue;
      const event = { kind: /** @type {any} */ (kind), data: parse(data), id: after };
      yield event;
      if (kind === "status" && event.data.ended_at) return;
    }
  }
}

/**
 * Yield each whole line, until the stream ends or breaks.
 * @param {ReadableStream<any>} body
 * @param {AbortSignal} [signal]
 */
async function* lines(body, signal) {
  let rest = "";
  try {
    for await (const text of body.pipeThrough(new TextDecoderStream(), { signal })) {
      const [first, ...others] = text.split("\n");
      const found = [rest + first, ...others];
      rest = found.pop() ?? "";
      for (const line of found) yield line.replace(/\r$/, "");
    }
  } catch {
    signal?.throwIfAborted();
  }
}
