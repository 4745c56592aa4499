import assert from "node:assert/strict";
import { once } from "node:events";
import * as fs from "node:fs";
import { createServer } from "node:net";
import { finish, scenario } from "./support.mjs";

const UNLISTED = { host: "a.test", port: 443, policy: { network: { unlisted: "ask" } } };

/** A server on the host's loopback, a rule for it, and a command that connects to it. */
async function listen(later, action = "allow") {
  const server = createServer((socket) => socket.destroy()).listen(0, "127.0.0.1");

  await once(server, "listening");
  later(() => server.close());
  const { port } = server.address();
  return {
    query: { host: "localhost", port },
    rule: { host: "localhost", ports: [port], action },
    dial: ["bash", "-c", `exec 3<>/dev/tcp/127.0.0.1/${port}`],
  };
}

const codeOf = async (started) => (await finish(await started)).exit_code;

scenario("a session's network rules change only if they are live", async ({ open, later }) => {
  const { query, rule, dial } = await listen(later);
  const client = await open();
  const fixed = await client.openSession();
  const session = await client.openSession({ policy: { live: ["network"] } });

  await assert.rejects(fixed.changeRules({ addNetwork: [rule] }), { kind: "not_live" });
  assert.equal(await codeOf(session.start(dial)), 1);
  const { network } = await session.changeRules({ addNetwork: [rule] });
  assert.equal((await session.decideNetwork(query)).action, "allow");
  assert.equal(await codeOf(session.start(dial)), 0);
  assert.deepEqual((await session.changeRules({ removeNetwork: network })).network, []);
  assert.equal(await codeOf(session.start(dial)), 1);
});

scenario("the server and an execution have network rules too", async ({ open, later }) => {
  const { query, rule, dial } = await listen(later);
  const client = await open();

  await client.changeRules({ addNetwork: [rule] });
  assert.equal((await client.decideNetwork(query)).action, "allow");
  assert.deepEqual((await client.changeRules({ replaceNetwork: true })).network, []);

  const execution = await client.prepare(dial, { policy: { live: ["network"] } });
  assert.equal((await execution.decideNetwork(query)).action, "deny");
  await execution.commit((await execution.changeRules({ addNetwork: [rule] })).policy_digest);
  assert.equal(await codeOf(execution), 0);
});

scenario("a policy decides on operations and HTTP requests", async ({ open }) => {
  const client = await open();
  const http = [{ methods: ["GET"], path: "/docs" }];
  const rules = [{ host: "a.test", action: "allow", ops: ["connect"], http }];
  const policy = { network: { rules } };
  const action = async (query) =>
    (await client.decideNetwork({ host: "a.test", policy, ...query })).action;

  assert.equal(await action({ op: "resolve" }), "allow");
  assert.equal(await action({ port: 80, op: "sendto" }), "deny");
  assert.equal(await action({ port: 80, path: "/docs/a" }), "allow");
  assert.equal(await action({ port: 80, path: "/docs/a", method: "POST" }), "deny");
  await assert.rejects(action({ port: 80, methd: "POST" }), { kind: "usage" });
});

scenario("network questions and decisions reach the handlers", async ({ open, later }) => {
  const { rule, dial } = await listen(later, "ask");
  const client = await open();

  for (const [answer, verdict, code] of [["once", "allow", 0], ["no", "deny", 1]]) {
    const heard = [];
    const started = client.start(dial, {
      policy: { network: { rules: [rule] } },
      onQuestion: ({ domain, op }) => heard.push(`${domain} ${op}`) && answer,
      onDecision: ({ domain, action }) => domain === "network" && heard.push(action),
    });

    assert.equal(await codeOf(started), code);
    assert.deepEqual(heard, ["network connect", verdict]);
  }
});

scenario("the strict switch denies what would be asked", async ({ open }) => {
  const client = await open();

  for (const [strict, action] of [[true, "deny"], [false, "ask"]]) {
    await client.setStrictNetwork(strict);
    await assert.rejects(client.setStrictNetwork(), { kind: "usage" });
    assert.equal((await client.rules()).strict_network, strict);
    assert.equal((await client.decideNetwork(UNLISTED)).action, action);
  }
});

scenario("a threat list comes from a file, or from text in pieces", async ({ root, open }) => {
  const client = await open();
  const count = Math.floor(client.welcome.quotas.frame_bytes / 50);
  const names = Array.from({ length: count }, (_, n) => `${String(n).padStart(50, "0")}.test`);

  fs.writeFileSync(`${root}/list`, "0.0.0.0 bad.test\n");
  assert.equal((await client.loadThreats([`${root}/list`])).count, 1);
  await assert.rejects(client.loadThreats([`${root}/missing`]), /missing/);
  assert.deepEqual((await client.threats(["a.bad.test", "good.test"])).listed, ["bad.test", ""]);

  const loading = client.loadThreatText(names.join("\n"));
  await assert.rejects(client.loadThreatText("other.test"), { kind: "busy" });
  assert.deepEqual(await loading, { count, skipped: 0, listed: [] });
  assert.equal((await client.loadThreatText(Buffer.from("other.test"))).count, 1);
  assert.equal((await client.clearThreats()).count, 0);
});
