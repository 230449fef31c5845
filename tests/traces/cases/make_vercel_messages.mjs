// Prints vercel_written.json. It needs the packages `ai` and `zod`; `ai` 6.0.347 was used.
import { readUIMessageStream, simulateReadableStream, stepCountIs, streamText, tool } from "ai";
import { MockLanguageModelV3 } from "ai/test";
import { z } from "zod";

const say = (kind, delta) => [
  { type: `${kind}-start`, id: "1" },
  { type: `${kind}-delta`, id: "1", delta },
  { type: `${kind}-end`, id: "1" },
];
const call = (toolName) => ({ type: "tool-call", toolCallId: toolName, toolName, input: '{"order":"B17"}' });
const finish = { type: "finish", finishReason: { unified: "tool-calls" }, usage: { inputTokens: {}, outputTokens: {} } };
const replies = [
  [...say("reasoning", "Look first."), call("find_order"), call("refund")],
  [{ type: "source", sourceType: "url", id: "s", url: "https://example.com" }, ...say("text", "May I?"), call("wire")],
];
const inputSchema = z.object({ order: z.string() });
const result = streamText({
  model: new MockLanguageModelV3({
    doStream: async () => ({ stream: simulateReadableStream({ chunks: [...replies.shift(), finish] }) }),
  }),
  prompt: "Refund order B17.",
  stopWhen: stepCountIs(5),
  tools: {
    find_order: tool({ inputSchema, execute: async () => ({ paid: 12 }) }),
    refund: tool({ inputSchema, execute: async () => Promise.reject(new Error("The till is closed.")) }),
    wire: tool({ inputSchema, needsApproval: true, execute: async () => "sent" }),
  },
});
const stream = result.toUIMessageStream({ sendSources: true, onError: (error) => error.message });
let reply;
for await (reply of readUIMessageStream({ stream }));
const asked = { id: "1", role: "user", parts: [{ type: "text", text: "Refund order B17." }] };
console.log(JSON.stringify([asked, reply], null, 1));
