import assert from "node:assert/strict";
import { execFile } from "corral-sandbox";
import { finish, FOR_EVER, scenario, sh } from "./support.mjs";

function withEmptyState(name, body) {
  scenario(name, async (context) => {
    process.env.XDG_STATE_HOME = `${context.root}/state`;
    const client = await context.open();
    const run = async (options, ...args) =>
      (await finish(await client.start(["true", ...args], options))).id;

    await body({ ...context, client, run });
  });
}

async function all(items) {
  const found = [];

  for await (const item of items) found.push(item);
  return found;
}

withEmptyState("the log is filtered, comes in pages, and is verified", async ({ client, run }) => {
  const first = await run({ origin: "agent", scope: "a" });
  const { result } = await execFile("true", [], { client, origin: "user", scope: "b" });
  const filter = { kind: "end" };

  await run({ policy: { no_audit: true } });
  const page = await client.queryAudit({ filter, limit: 1 });
  assert.deepEqual([page.records.map(({ id }) => id), page.more], [[first], true]);
  assert.equal((await client.queryAudit({ filter, after: page.next })).records[0].id, result.id);

  const ends = await all(client.auditRecords({ filter, limit: 1 }));
  assert.deepEqual(ends.map(({ origin, scope }) => `${origin} ${scope}`), ["agent a", "user b"]);
  await assert.rejects(client.queryAudit({ filter: { sesion: "a" } }), { kind: "usage" });

  const { intact, records, head } = await client.verifyAudit();
  const otherHead = head.slice(0, -1) + (head.endsWith("0") ? "1" : "0");
  assert.deepEqual([intact, records], [true, 4]);
  assert.ok((await client.verifyAudit({ head })).intact);
  assert.ok(!(await client.verifyAudit({ head: otherHead })).intact);
});

withEmptyState("a client has one subscription at a time", async ({ client, run }) => {
  const records = await client.subscribe({ audit: { scope: "b", kind: "end" } });

  await assert.rejects(client.subscribe({ events: true }), { kind: "busy" });
  await run({ scope: "a" });
  const id = await run({ scope: "b" });
  for await (const { record, skipped } of records) {
    assert.deepEqual([record.id, skipped], [id, 0]);
    break;
  }

  await assert.rejects(client.subscribe({}), { kind: "usage" });
  const controller = new AbortController();
  const aborted = await client.subscribe({ audit: true, signal: controller.signal });
  controller.abort();
  await assert.rejects(all(aborted), { name: "AbortError" });

  const events = await client.subscribe({ events: true });
  const observed = await run();
  assert.equal((await events.next()).value.observed.execution, observed);
  await client.close();
  await assert.rejects(all(events), { kind: "disconnected" });
});

withEmptyState("a subscriber that is behind loses the oldest", async ({ client }) => {
  const subscription = await client.subscribe({ audit: true });
  const audited = (sequence) => ({ case: "audited", value: { record: { sequence } } });

  // As the connection would hand them over. To fill the queue through the log would take long.
  for (let sequence = 1n; sequence <= 7n; sequence++) subscription.add(audited(sequence), 1 << 20);
  subscription.close();
  const taken = (await all(subscription)).map(({ record, skipped }) => [record.sequence, skipped]);
  assert.deepEqual(taken, [[4, 3], [5, 0], [6, 0], [7, 0]]);
});

withEmptyState("the monitor is fetched or sent", async ({ client }) => {
  const execution = await client.start(sh(FOR_EVER));
  const subscription = await client.subscribe({ monitorInterval: 100 });

  for (const { sandboxes } of [await client.monitor(), (await subscription.next()).value.monitor]) {
    assert.deepEqual(sandboxes.map(({ executions }) => executions), [[execution.id]]);
  }
});

withEmptyState("host data outlasts the server", async ({ client, open }) => {
  const bytes = Buffer.from([0, 255]);

  await client.data.put("space", "a", bytes);
  await client.data.put("space", "b", "");
  await assert.rejects(client.data.put("space", "a", 3), { kind: "usage" });
  await client.close();

  const { data } = await open();
  assert.deepEqual(await data.get("space", "a"), bytes);
  assert.deepEqual(await data.get("space", "b"), Buffer.alloc(0));
  assert.equal(await data.get("other", "a"), undefined);
  assert.deepEqual((await data.list("space", { after: "a" })).keys, ["b"]);
  assert.ok(await data.remove("space", "b"));
  assert.ok(!(await data.remove("space", "b")));
  assert.equal((await data.clear("space")).count, 1);
  assert.deepEqual((await data.list("space")).keys, []);
});
