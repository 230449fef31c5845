/** The client for agents that run in Node.js. The guide is docs/typescript.md. */

/** An integer that a number would round is a bigint. */
export type Json = string | number | bigint | boolean | null | Json[] | { [key: string]: Json };

export interface DeskOptions {
  /** The default is `AGENTDESK_URL`, or else `http://127.0.0.1:8000`. */
  url?: string | undefined;
  /** The default is `AGENTDESK_TOKEN`. */
  token?: string | undefined;
  /** `Unreachable` is thrown once the desk has been away this many seconds; by default 60. */
  patienceS?: number | undefined;
}

export interface GatedOptions<Result, Instead = never> {
  /** The tool's name, if it is not the function's. */
  name?: string | undefined;
  /** What the function does, for the reviewer. It never affects the risk. */
  description?: string | undefined;
  /** A JSON Schema or a Standard Schema, such as Zod's, for the reviewer's form. */
  parameters?: object | undefined;
  /** After this many seconds, the request is withdrawn and the call is refused. */
  waitS?: number | undefined;
  /** Gives a value to return in place of throwing `Refused`. */
  onRefusal?: ((refusal: Refused) => Instead) | undefined;
  /** Gives the value to return after a person's edit. The model must get the note. */
  onEdit?: ((result: Result, note: string) => Result | Instead) | undefined;
}

/** A function behind the gate. Its first parameter goes to the desk, and the rest do not. */
export type Gated<Given, Rest extends unknown[], Result> = (
  given: Given,
  ...rest: Rest
) => Promise<Result>;

export interface SessionOptions {
  /** Your own name for the conversation. With one, a call that waits outlives its process. */
  id?: string | undefined;
  /** The conversation's end user. */
  user?: string | undefined;
  /** Facts that the model cannot set, for rules and reviewers. */
  context?: object | undefined;
  /** The conversation, which each call reads afresh. */
  messages?: Iterable<unknown> | undefined;
  /** Ends the waiting of the session's calls. */
  signal?: AbortSignal | undefined;
}

export interface StartOptions {
  context?: object | undefined;
  session?: string | undefined;
  user?: string | undefined;
  /** The conversation before the input. */
  messages?: readonly { role: string; content: string }[] | undefined;
}

export interface Stoppable {
  signal?: AbortSignal | undefined;
}

export class Desk {
  constructor(options?: DeskOptions);

  /** Runs the function only once the desk lets it, with the arguments that were approved. */
  gated<Result, Given extends object | void = void, Rest extends unknown[] = [], Instead = never>(
    fn: (approved: Given, ...rest: Rest) => Result,
    options?: GatedOptions<Awaited<Result>, Instead>,
  ): Gated<Given, Rest, Awaited<Result | Instead>>;

  /** Asks for a call without waiting. The handle that is returned is the call's id. */
  submit<Given>(gated: Gated<Given, any[], unknown>, given: NoInfer<Given>): Promise<string>;
  submit(gated: Gated<void, any[], unknown>): Promise<string>;

  /** Runs a submitted call, in any process. It throws `Pending` if that may not run yet. */
  resume<Rest extends unknown[], Result>(
    handle: string,
    gated: Gated<never, Rest, Result>,
    ...rest: Rest
  ): Promise<Result>;

  /** Gates each tool of Vercel's AI SDK that has an `execute`, under the name that is its key. */
  gatedTools<Tools extends Record<string, object>>(
    tools: Tools,
    options?: { waitS?: number | undefined },
  ): Tools;

  /** Runs `body`. The gated calls that it makes share one run. */
  session<Result>(options: SessionOptions, body: () => Result): Result;

  /** Takes the session's notes of edits that no result could carry, to give to the model. */
  notes(): string[];

  /** Starts a run of one of the desk's own agents. */
  start(agent: string, input: string, options?: StartOptions): Promise<Run>;

  /** Writes to a run, and returns it. `interrupt` cancels the calls that it is waiting on. */
  send(runId: string, input: string, options?: { interrupt?: boolean | undefined }): Promise<Run>;

  /** Yields the run's text, steps and statuses, from the event `after` until the run has ended. */
  events(
    runId: string,
    options?: Stoppable & { after?: string | undefined },
  ): AsyncGenerator<RunEvent, void, undefined>;

  /** Yields each step of the run as it comes, until the run has ended. */
  follow(runId: string, options?: Stoppable): AsyncGenerator<Step, void, undefined>;

  /** Returns the run once it has ended. */
  wait(runId: string, options?: Stoppable): Promise<Run>;
}

/** The desk did not accept a request, or the approved arguments cannot run. */
export class DeskError extends Error {
  constructor(message: string, details?: { status?: number; cause?: unknown });
  /** The HTTP status, if the desk answered. */
  readonly status: number | undefined;
}

/** The desk did not answer for as long as the client's patience lasted. */
export class Unreachable extends DeskError {}

/** The call will not run here. Its `status` and `error` say why. */
export class Refused extends DeskError {
  constructor(call: Call, message?: string);
  readonly call: Call;
}

/** The call may not run yet, because it is undecided or halted. */
export class Pending extends DeskError {
  constructor(call: Call);
  readonly call: Call;
}

/** A text with `reset` takes back the pieces that came since the last turn. */
export type RunEvent =
  | { kind: "text"; data: { text: string; reset?: boolean }; id: string }
  | { kind: "step"; data: Step; id: string }
  | { kind: "status"; data: Run; id: string };

/** A call, as `GET /api/v1/calls/{id}` gives it. */
export interface Call {
  id: string;
  run: string;
  tool: string;
  arguments: Json;
  /** The arguments before any reviewer's edit. */
  proposed_arguments: Json;
  risk: "L1" | "L2" | "L3" | null;
  status:
    | ("pending" | "approved" | "running" | "succeeded" | "failed" | "unknown")
    | ("rejected" | "expired" | "cancelled" | "denied" | "invalid");
  result: Json;
  error: { type: string; message: string } | null;
  /** After a person's edit, what the model must be told. */
  note: string | null;
  /** The tool has no executor at the desk, so its submitter runs it. */
  by_caller: boolean;
  [field: string]: unknown;
}

/** A run, as `GET /api/v1/runs/{id}` gives it. */
export interface Run {
  id: string;
  agent: string;
  status: "queued" | "running" | "waiting" | "completed" | "failed" | "cancelled";
  stop_reason: string | null;
  answer: string | null;
  context: Json;
  session: string | null;
  user: string | null;
  created_at: string;
  ended_at: string | null;
  input_tokens: number;
  output_tokens: number;
  cost: number | null;
  [field: string]: unknown;
}

/** A step, as `GET /api/v1/runs/{id}/steps` gives it. Each kind adds fields of its own. */
export interface Step {
  id: string;
  kind: string;
  at: string;
  call: string | null;
  tool: string | null;
  text?: string;
  [field: string]: unknown;
}
