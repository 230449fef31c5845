// An agent on Vercel's AI SDK, with all of its tools behind the gate. See `docs/typescript.md`.

import { openai } from "@ai-sdk/openai";
import { Desk } from "agentdesk-client";
import { generateText, stepCountIs, tool } from "ai";
import { z } from "zod";

const desk = new Desk();

const tools = {
  refund: tool({
    description: "Refund an order. This moves money.",
    inputSchema: z.object({ order: z.string(), amount: z.number() }),
    execute: async ({ order, amount }) => `Refunded ${amount} for ${order}.`,
  }),
};

// If this process ends while a call waits, the next one with the same id joins that call.
const [prompt, id = "example"] = process.argv.slice(2);
const { text } = await desk.session({ id }, () =>
  generateText({
    model: openai.chat("gpt-4.1-mini"),
    tools: desk.gatedTools(tools),
    stopWhen: stepCountIs(10),
    prompt,
  }),
);
console.log(text);
