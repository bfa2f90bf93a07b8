// A plain program on the Vercel AI SDK, which speaks OpenAI's Responses API: node vercel_agent.mjs [--stream] QUESTION

import { openai } from "@ai-sdk/openai";
import { generateText, stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

const order = z.object({ order_id: z.number().int() });
const request = {
  model: openai("gpt-4o-mini"),
  system: "You answer questions about a shop's orders. Use the tools.",
  prompt: process.argv.at(-1),
  stopWhen: stepCountIs(10),
  tools: {
    find_order: tool({
      description: "Look up an order.",
      inputSchema: order,
      execute: ({ order_id }) => {
        if (order_id >= 90000) throw new Error("No such order.");
        return { parcel: `PCL-${order_id}` };
      },
    }),
    track_parcel: tool({
      description: "Say where a parcel is.",
      inputSchema: z.object({ parcel: z.string() }),
      execute: ({ parcel }) => ({ depot: parcel.replace("PCL", "DEPOT") }),
    }),
    issue_refund: tool({
      description: "Refund an order.",
      inputSchema: order,
      execute: ({ order_id }) => ({ receipt: `REFUND-${order_id}` }),
    }),
  },
};

if (process.argv.includes("--stream")) {
  for await (const text of streamText(request).textStream) process.stdout.write(text);
} else {
  console.log((await generateText(request)).text);
}
