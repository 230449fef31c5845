// The official TypeScript client. Each line of input is a call, and each line of output its answer.
import { createInterface } from "node:readline";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

const [url, token] = process.argv.slice(2);
const client = new Client({ name: "test", version: "1" });
const requestInit = { headers: { Authorization: `Bearer ${token}` } };
await client.connect(new StreamableHTTPClientTransport(new URL(url), { requestInit }));
console.log(JSON.stringify((await client.listTools()).tools.map((tool) => tool.name)));

let latest;
for await (const line of createInterface(process.stdin)) {
  const { timeout, abort, ...call } = JSON.parse(line);
  if (abort) {
    latest.abort("The user pressed escape.");
    continue;
  }
  latest = new AbortController();
  client
    .callTool(call, undefined, { timeout, signal: latest.signal })
    .catch((error) => ({ failed: String(error) }))
    .then((answer) => console.log(JSON.stringify(answer)));
}
await client.close();
