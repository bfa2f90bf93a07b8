// Runs the agent of make.py under three versions of the Vercel AI SDK, with a scripted model, and writes its spans.
//     npm install && node vercel.mjs FOLDER
import { writeFileSync } from "node:fs";
import { LegacyOpenTelemetry, OpenTelemetry } from "@ai-sdk/otel";
import { JsonTraceSerializer } from "@opentelemetry/otlp-transformer";
import { InMemorySpanExporter, NodeTracerProvider, SimpleSpanProcessor } from "@opentelemetry/sdk-trace-node";
import * as v7 from "ai";
import * as v4 from "ai4";
import * as v5 from "ai5";
import { z } from "zod";

const TYPED = "Order 7 is late. I want my money back.";
const CALLS = [["find_order", { order_id: 7 }], ["issue_refund", { order_id: 7, amount: 20 }]];
const ANSWER = "I have refunded 20 euros.";
const exporter = new InMemorySpanExporter();
new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }).register();

const tool = (shape, result) => ({ parameters: z.object(shape), inputSchema: z.object(shape), execute: async () => result });
const tools = {
  find_order: tool({ order_id: z.number() }, { status: "late" }),
  issue_refund: tool({ order_id: z.number(), amount: z.number() }, { refunded: 20 }),
};

function model(specificationVersion) {
  let step = 0;
  const doGenerate = async () => {
    const [toolName, args] = CALLS[step++] ?? [];
    const call = { type: "tool-call", toolCallType: "function", toolCallId: `c${step}`, toolName };
    call.input = call.args = JSON.stringify(args);
    const reason = toolName ? "tool-calls" : "stop";
    const isNew = specificationVersion === "v4";
    return {
      content: [toolName ? call : { type: "text", text: ANSWER }],
      ...(toolName ? { toolCalls: [call] } : { text: ANSWER }),
      finishReason: isNew ? { unified: reason } : reason,
      usage: isNew ? { inputTokens: {}, outputTokens: {} } : {},
      rawCall: {},
      warnings: [],
    };
  };
  return { specificationVersion, provider: "scripted", modelId: "m", supportedUrls: {}, doGenerate };
}

const messages = [["user", "Hello"], ["assistant", "How can I help?"], ["user", TYPED]].map(([role, content]) => ({ role, content }));
const runs = {
  vercel_4: [v4, { model: model("v1"), prompt: TYPED, maxSteps: 5, experimental_telemetry: { isEnabled: true } }],
  vercel_5: [v5, { model: model("v2"), messages, experimental_telemetry: { isEnabled: true } }],
  vercel_7: [v7, { model: model("v4"), messages, telemetry: { integrations: [new OpenTelemetry()] } }],
  vercel_7_legacy: [v7, { model: model("v4"), prompt: TYPED, telemetry: { integrations: [new LegacyOpenTelemetry()] } }],
};
for (const [name, [sdk, options]] of Object.entries(runs)) {
  await sdk.generateText({ system: "You are the assistant of a lamp shop.", tools, stopWhen: v5.stepCountIs(5), ...options });
  writeFileSync(`${process.argv[2]}/${name}.json`, JsonTraceSerializer.serializeRequest(exporter.getFinishedSpans()));
  exporter.reset();
}
