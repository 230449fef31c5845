// What the client throws. Each of these means that the gated function did not run.

/** @import * as api from "../index.js" */

/** @implements {api.DeskError} */
export class DeskError extends Error {
  name = "DeskError";

  /**
   * @param {string} message
   * @param {{ status?: number, cause?: unknown }} [details]
   */
  constructor(message, details = {}) {
    super(message, details);
    this.status = details.status;
  }
}

/** @implements {api.Unreachable} */
export class Unreachable extends DeskError {
  name = "Unreachable";
}

/** @implements {api.Refused} */
export class Refused extends DeskError {
  name = "Refused";

  /** @param {api.Call} call */
  constructor(call, message = call.error?.message) {
    super(message || `The call will not run now, as its status is ${call.status}.`);
    this.call = call;
  }
}

/** @implements {api.Pending} */
export class Pending extends DeskError {
  name = "Pending";

  /** @param {api.Call} call */
  constructor(call) {
    super(`${call.id} may not run yet. Come back once it has been decided.`);
    this.call = call;
  }
}

/** @param {string} message */
export function warn(message) {
  process.emitWarning(message, "AgentDeskWarning");
}
