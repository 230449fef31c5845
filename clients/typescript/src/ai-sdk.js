// A tool of Vercel's AI SDK behind the gate. It is known by its shape, so the SDK is not imported.

import { inResult } from "./edits.js";
import { Gate } from "./gate.js";
import { stringify } from "./json.js";

/**
 * A refusal is thrown, which the SDK records as a failed call and explains to the model.
 * @param {any} tool
 * @param {import("./connection.js").Connection} connection
 * @param {{ name: string, waitS?: number }} options
 * @param {(signal?: AbortSignal) => Pick<import("./gate.js").Use, "session" | "signal">} around
 */
export function gatedTool(tool, connection, options, around) {
  if (!tool.execute) return tool; // The SDK does not run such a tool.
  const { description, inputSchema } = tool;
  const isLazy = typeof inputSchema === "function" && !inputSchema["~standard"];
  const described = { ...options, description, parameters: isLazy ? inputSchema() : inputSchema };
  /** @type {WeakMap<object, string>} The notes that no output carries, by their call's input. */
  const notes = new WeakMap();
  return {
    ...tool,

    /** @param {object} input @param {any} execution */
    execute(input, execution) {
      const keep = (/** @type {string} */ note) => notes.set(input, note);
      /** @param {unknown} output @param {string} note */
      function onEdit(output, note) {
        if (!tool.toModelOutput) return inResult(output, note, keep);
        keep(note);
        return output;
      }
      return new Gate(connection, { ...described, onEdit }).call({
        ...around(execution?.abortSignal),
        given: input,
        messages: execution?.messages,
        run: (approved) => lastOf(tool.execute(approved, execution)),
      });
    },

    /** @param {{ input: object, output: unknown }} ended */
    async toModelOutput(ended) {
      const { input, output = null } = ended;
      const usual = { type: typeof output === "string" ? "text" : "json", value: output };
      const told = tool.toModelOutput ? await tool.toModelOutput(ended) : usual;
      const note = notes.get(input);
      return note ? withNote(told, note) : told;
    },
  };
}

/**
 * A tool that streams its output does its work as it is read, so it is read inside the gate.
 * @param {any} output
 */
async function lastOf(output) {
  if (!output?.[Symbol.asyncIterator]) return output;
  let last;
  for await (last of output);
  return last;
}

/** @param {{ type: string, value: any }} told @param {string} note */
function withNote(told, note) {
  const { type, value } = told;
  if (type === "content") return { ...told, value: [...value, { type: "text", text: note }] };
  const text = type.endsWith("text") ? value : stringify(value);
  return { ...told, type: type.replace("json", "text"), value: `${text}\n\n${note}` };
}
