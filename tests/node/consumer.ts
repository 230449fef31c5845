// A program that uses the client's types. It is compiled in strict mode, and never run.

import { Desk, DeskError, Pending, Refused, Unreachable, type Run } from "agentdesk-client";
import { tool } from "ai";
import { z } from "zod";

const desk = new Desk({ url: process.env.DESK, patienceS: 5 });

function pay({ amount }: { amount: number }, attempt: number) {
  return { paid: amount * attempt };
}

const gated = desk.gated(pay, { parameters: z.object({ amount: z.number() }) });
(await gated({ amount: 5 }, 1)).paid satisfies number;
// @ts-expect-error The amount is a number.
await gated({ amount: "5" }, 1);
// @ts-expect-error The further parameters are kept.
await gated({ amount: 5 });
// @ts-expect-error Arguments have names.
desk.gated((amount: number) => amount);

(await desk.gated(async () => "pong", { name: "ping" })()) satisfies string;

const lenient = desk.gated(pay, { onRefusal: (refusal) => refusal.message });
// @ts-expect-error A refusal now gives a string.
(await lenient({ amount: 5 }, 1)).paid;

const handle = await desk.session({ id: "thread-1" }, () => desk.submit(gated, { amount: 5 }));
(await desk.resume(handle, gated, 1)).paid satisfies number;
// @ts-expect-error The amount is missing.
await desk.submit(gated, {});
await desk.submit(desk.gated(function ping() {}));

const look = tool({ inputSchema: z.object({ id: z.string() }), execute: ({ id }) => id.length });
desk.gatedTools({ look }).look satisfies typeof look;

try {
  const run: Run = await desk.start("support", "Hello.", { session: "thread-1" });
  for await (const step of desk.follow(run.id)) step.kind satisfies string;
  for await (const event of desk.events((await desk.send(run.id, "More.")).id)) {
    if (event.kind === "text") event.data.text satisfies string;
  }
  (await desk.wait(run.id)).answer satisfies string | null;
} catch (error) {
  if (error instanceof Refused || error instanceof Pending) error.call.status satisfies string;
  if (error instanceof Unreachable) error satisfies DeskError;
}
