// The parts of the TypeScript client that need no desk. tests/system/typescript runs this file.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { test } from "node:test";
import { promisify } from "node:util";

import { revived, shown } from "../../clients/typescript/src/arguments.js";
import { outcomeOf } from "../../clients/typescript/src/endings.js";
import { Desk } from "../../clients/typescript/src/index.js";
import { parse, stringify } from "../../clients/typescript/src/json.js";
import { reportable, spoken } from "../../clients/typescript/src/results.js";

/** A server that gives each request the next of `answers`, and keeps what it was sent. */
async function serving(t, ...answers) {
  const requests = [];
  const server = createServer(async (request, response) => {
    requests.push({ url: request.url, headers: request.headers, body: await text(request) });
    answers.shift()(response);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  const url = `http://127.0.0.1:${server.address().port}`;
  return { url, requests, desk: new Desk({ url, token: "token" }) };
}

const STREAM = { "Content-Type": "text/event-stream" };
const answer = (status, body, headers) => (response) =>
  response.writeHead(status, headers).end(JSON.stringify(body));
const hangUp = (response) => response.destroy();
const streaming = (events, then) => (response) =>
  response.writeHead(200, STREAM).write(events, () => then(response));
const thrown = (promise) => promise.then(assert.fail, (error) => error);

test("JSON comes back as it went, whatever its integers and strings", () => {
  let seed = 1;
  const pick = (items) => items[(seed = (seed * 48271) % 2147483647) % items.length];
  const pieces = ['"', "\\", "9007199254740993", "\ud800", "\0", "\n", "-", "__proto__"];
  const word = () => pick(pieces) + pick(pieces) + pick(pieces);
  const atoms = [2n ** 53n + 1n, -(10n ** 40n), 2 ** 53 - 1, 0.12345678901234566, 1e300, null];
  const make = (depth) =>
    pick([
      word,
      () => pick(atoms),
      () => (depth ? [make(depth - 1), make(depth - 1)] : []),
      () => (depth ? { [word()]: make(depth - 1), ["__proto__"]: make(depth - 1) } : {}),
    ])();
  for (let n = 0; n < 2000; n++) {
    const value = make(3);
    assert.deepEqual(parse(stringify(value)), value);
  }
});

test("an argument that JSON would hide is refused by name", () => {
  for (const hidden of [NaN, new Map([[1, 2]]), () => {}, new (class Secret {})(), new Date(NaN)]) {
    assert.throws(() => shown({ order: { lines: [hidden] } }), /argument order\.lines\.0 is/);
  }
  assert.throws(() => shown("A1"), /one plain object/);
});

test("approved values take the caller's types, or do not run", () => {
  const given = { ids: [1n], on: new Date(0), link: new URL("https://a.example/"), big: 2 ** 60 };
  assert.deepEqual(revived(shown(given), given), given);
  const edit = (changes) => revived({ ...shown(given), ...changes }, given);
  assert.deepEqual(edit({ ids: [2, 3] }).ids, [2n, 3n]);
  assert.deepEqual(edit({ on: "2027-01-04T00:00:00Z" }).on, new Date("2027-01-04"));
  assert.equal(edit({ added: 2n ** 53n + 1n }).added, 2n ** 53n + 1n);
  for (const unfit of [{ big: 2n ** 53n + 1n }, { ids: [0.5] }, { on: "soon" }, { link: "x" }]) {
    assert.throws(() => edit(unfit), /did not run.*cannot hold exactly/);
  }
  const approved = shown(given);
  given.on.setFullYear(2000);
  assert.deepEqual(revived(approved, given).on, new Date(0));
});

test("silence is no answer, and anything else that is thrown is an error", async (t) => {
  const cutShort = streaming("a", hangUp);
  const { url } = await serving(t, hangUp, cutShort, () => {});
  const wait = ["--eval", "setInterval(() => {}, 99)"];
  const withStatus = (status, headers) =>
    Object.assign(new Error("No."), { response: new Response(null, { status, headers }) });
  const silences = [
    await thrown(fetch(url)),
    await thrown(fetch(url).then((response) => response.text())),
    await thrown(fetch(url, { signal: AbortSignal.timeout(20) })),
    await thrown(promisify(execFile)(process.execPath, wait, { timeout: 1 })),
    AbortSignal.abort().reason,
    new Error("Connection terminated unexpectedly"),
    new Error("Timeout"),
    ...[302, 500, 503].map((status) => withStatus(status)),
  ];
  for (const silence of silences) {
    const wrapped = new Error("It failed.", { cause: new AggregateError([new Error(), silence]) });
    for (const error of [silence, wrapped]) assert.ok(outcomeOf(error).no_answer, String(silence));
  }
  assert.ok(outcomeOf("Stop.", AbortSignal.abort("Stop.")).no_answer);

  const circular = new Error("The timeout must be positive.");
  circular.cause = circular;
  const refusals = [withStatus(404), withStatus(503, { "Retry-After": "1" })];
  const cancelled = Object.assign(new Error("It is too late."), { code: "ORDER_CANCELLED" });
  for (const error of [circular, cancelled, "No.", null, Object.create(null), ...refusals]) {
    assert.deepEqual(Object.keys(outcomeOf(error)), ["error"]);
  }
});

test("every result can be reported", () => {
  const result = { n: NaN, id: 1n, rows: new Map([["a", new Set([1])]]), file: Buffer.alloc(3) };
  result.self = result;
  assert.equal(
    stringify(reportable(result)),
    '{"n":"NaN","id":1,"rows":{"a":[1]},"file":"[binary data, 3 bytes: not kept]",' +
      '"self":"[the enclosing Object]"}',
  );
  assert.match(reportable({ toJSON: assert.fail }), /answered, but its result is not JSON/);
});

test("only what the user and the model said is passed on", () => {
  const parts = [{ type: "reasoning", text: "Hm." }, { type: "text", text: "Yes." }, { input: {} }];
  const messages = [{ role: "system", content: "Be kind." }, { type: "human", content: "Hi." }];
  assert.deepEqual(spoken([...messages, null, { role: "assistant", parts }]), [
    { role: "user", content: "Hi." },
    { role: "assistant", content: "Yes." },
  ]);
});

test("a request is sent again under the same key", async (t) => {
  const busy = answer(429, {}, { "Retry-After": "1" });
  const { desk, requests } = await serving(t, hangUp, answer(502), busy, answer(201, { id: "r" }));
  assert.equal((await desk.start("support", "Hello.")).id, "r");
  const [key, ...again] = requests.map(({ headers }) => headers["idempotency-key"]);
  assert.ok(key);
  assert.deepEqual(again, [key, key, key]);
});

test("what is wrong with a desk or its address is named", async (t) => {
  const moved = answer(302, "", { Location: "/elsewhere" });
  const { desk, url } = await serving(t, moved, hangUp);
  await assert.rejects(desk.wait("r"), { name: "DeskError", message: /302, but not as a desk/ });
  const impatient = new Desk({ url, token: "t", patienceS: 0 });
  await assert.rejects(impatient.wait("r"), { name: "Unreachable" });
  assert.throws(() => new Desk({ url: "desk:8000", token: "t" }), /http or https/);
  assert.throws(() => new Desk({ url, token: "a\nb" }), /token has a character/);
  assert.throws(() => desk.gated(() => {}), /has no name/);
  assert.throws(() => desk.gated(async function* pages() {}), /generator/);
});

test("a broken stream resumes after its last whole event", async (t) => {
  const first =
    ': hello\r\n\r\nid: 1\r\nevent: step\r\ndata: {"id":\r\ndata: "a"}\r\n\r\nid: 2\nevent: st';
  const second =
    'id: 2\nevent: text\ndata: {"text":"é"}\n\nid: 3\nevent: step\ndata: {"id":"b"}\n\n' +
    'id: 4\nevent: status\ndata: {"ended_at":"now"}\n\n';
  const ending = (response) => response.end();
  const { desk, requests } = await serving(t, streaming(first, ending), streaming(second, ending));
  const seen = [];
  for await (const { id, data } of desk.events("r")) seen.push(id + Object.values(data));
  assert.deepEqual(seen, ["1a", "2é", "3b", "4now"]);
  assert.deepEqual(requests.map(({ headers }) => headers["last-event-id"]), [undefined, "1"]);
});

test("a signal ends the following of a quiet run", async (t) => {
  const { desk } = await serving(t, streaming("event: step\ndata: {}\n\n", () => {}));
  const stop = new AbortController();
  const steps = desk.follow("r", { signal: stop.signal });
  await steps.next();
  const next = steps.next();
  stop.abort();
  await assert.rejects(next, { name: "AbortError" });
});

test("a result that is too large is reported by its beginning", async (t) => {
  const call = answer(200, { id: "c", status: "approved", by_caller: true, arguments: {} });
  const tooLarge = answer(413, { error: { message: "Too large." } });
  const { desk, requests } = await serving(t, call, call, tooLarge, call);
  assert.equal((await desk.gated(() => "x".repeat(99_000), { name: "dump" })()).length, 99_000);
  assert.match(requests[3].body, /^{"result":"\[Too large to report: 99,000 characters/);
});
