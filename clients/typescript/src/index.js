// The client for agents that run in Node.js. It is plain JavaScript, so that it needs no build.
// Its public types are in ../index.d.ts, and the compiler checks this source against them.

export { Desk } from "./desk.js";
export { DeskError, Pending, Refused, Unreachable } from "./errors.js";
