// What a function's schema says: plain JSON Schema, a Standard Schema, or the AI SDK's wrapper.

import { DeskError } from "./errors.js";
import { isRecord, stringify } from "./json.js";

const MAX_CHARACTERS = 100_000;

/**
 * The JSON Schema for the reviewer's form. A call needs none, so an unusable one is left out.
 * @param {any} schema
 */
export async function asJsonSchema(schema) {
  const options = { target: "draft-2020-12", libraryOptions: { unrepresentable: "any" } };
  try {
    const standard = schema?.["~standard"];
    const plain = standard?.jsonSchema.output(options) ?? (await schema?.jsonSchema) ?? schema;
    return isRecord(plain) && stringify(plain).length <= MAX_CHARACTERS ? plain : undefined;
  } catch {
    return undefined;
  }
}

/**
 * Refuse an edit that the function's own schema refuses. A schema that transforms may not take
 * what it gave, so it only judges the edit if it accepts the arguments as they were proposed.
 * @param {any} schema
 * @param {unknown} edited
 * @param {unknown} proposed
 */
export async function requireFit(schema, edited, proposed) {
  const fault = await faultIn(schema, edited);
  if (fault && !(await faultIn(schema, proposed))) {
    throw new DeskError(`The call did not run. Its schema refuses the edited arguments: ${fault}`);
  }
}

/** @param {any} schema @param {unknown} value @returns {Promise<string | undefined>} */
async function faultIn(schema, value) {
  const verdict = await (schema?.["~standard"] ?? schema)?.validate?.(value);
  /** @type {{ message: string, path?: any[] }[] | undefined} */
  const issues = verdict?.issues ?? (verdict?.error && [verdict.error]);
  return issues
    ?.map(({ message, path = [] }) => [...path.map((part) => part.key ?? part), message].join(": "))
    .join("; ");
}
