// The current OpenTelemetry span, found without depending on OpenTelemetry.

// Every copy of its API in a process shares its state under these registered symbols.
const API = Symbol.for("opentelemetry.js.api.1");
const SPAN = Symbol.for("OpenTelemetry Context Key SPAN");

/** @returns {Record<string, string>} */
export function traceHeaders() {
  const span = Reflect.get(globalThis, API)?.context?.active().getValue(SPAN)?.spanContext();
  if (!span || /^0+$/.test(span.traceId)) return {};
  const flags = span.traceFlags.toString(16).padStart(2, "0");
  return { traceparent: `00-${span.traceId}-${span.spanId}-${flags}` };
}
