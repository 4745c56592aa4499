import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import * as fs from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { inspect } from "node:util";
import { spawn, spawnSync } from "corral-sandbox";
import { finish, history, scenario, sh } from "./support.mjs";

const RULE = { kind: "ticket", pattern: "ticket-[0-9]{12}", keywords: ["ticket-"] };
const TICKET = `ticket-${"5831".repeat(3)}`;
const SHOW = sh('printf %s "$TOKEN"');

const madeUp = (hosts = ["a.test"]) =>
  ({ name: "TOKEN", value: randomBytes(16).toString("hex"), hosts });
const outputOf = async (started) => (await finish(await started)).stdout;
const shown = (object) => inspect(object, { depth: Infinity, showHidden: true });
const names = ({ secrets }) => secrets.map(({ name }) => name);

function assertStandsIn(text, { value }) {
  assert.equal(text.length, value.length);
  assert.notEqual(text, value);
}

scenario("the vault keeps a secret for a policy to name", async ({ open }) => {
  const secret = madeUp();
  const client = await open();
  const { vault } = client;

  assert.equal((await vault.add({ ...secret, ask: true })).stored, true);
  await assert.rejects(vault.add(secret), (error) => !shown(error).includes(secret.value));
  const moved = await vault.update({ name: "TOKEN", hosts: ["b.test"] });
  assert.deepEqual([moved.hosts, moved.ask], [["b.test"], true]);
  assert.equal((await vault.update({ name: "TOKEN", ask: false })).ask, false);

  const policy = { secrets: { use: [{ name: "TOKEN" }] } };
  assertStandsIn(await outputOf(client.start(SHOW, { policy })), secret);
  assert.deepEqual(names(await vault.list()), ["TOKEN"]);
  await vault.remove("TOKEN");
  await assert.rejects(vault.remove("TOKEN"), { kind: "not_found" });
});

scenario("the vault's key can be the host's", async ({ open }) => {
  const { vault } = await open();
  const key = randomBytes(32);

  await vault.setKey({ key });
  await vault.lock();
  await assert.rejects(vault.list(), { kind: "denied" });
  await assert.rejects(vault.unlock({ passphrase: "not the key" }));
  await vault.unlock({ key });
  assert.equal((await vault.list()).protection, "host_key");
  for (const bad of [{}, { passphrase: "" }, { passphrase: undefined }, { key, keyFile: true }]) {
    await assert.rejects(vault.setKey(bad), { kind: "usage" });
  }
  await vault.setKey({ keyFile: true });
  assert.equal((await vault.list()).protection, "key_file");
});

scenario("a command's own secret reaches its host", async ({ open, later }) => {
  const heard = [];
  const server = createServer((request, response) => {
    heard.push(request.headers.authorization);
    response.end();
  }).listen(0, "127.0.0.1");

  await once(server, "listening");
  later(() => server.close());
  const { port } = server.address();
  const secret = madeUp([`localhost:${port}`]);
  const policy = { network: { rules: [{ host: "localhost", ports: [port], action: "allow" }] } };
  const argv = sh(`curl -sH "Authorization: Bearer $TOKEN" http://localhost:${port}/`);

  await outputOf((await open()).start(argv, { policy, secrets: [secret] }));
  assert.deepEqual(heard, [`Bearer ${secret.value}`]);
});

scenario("a session's secrets change only if they are live", async ({ open }) => {
  const secret = madeUp();
  const client = await open();
  const fixed = await client.openSession({ secrets: [secret] });
  const live = await client.openSession({ policy: { live: ["secrets"] } });

  assertStandsIn(await outputOf(fixed.start(SHOW)), secret);
  await assert.rejects(fixed.secrets.add({ ...secret, name: "OTHER" }), { kind: "not_live" });
  assert.equal((await live.secrets.add({ ...secret, ask: true })).stored, false);
  assert.equal((await live.secrets.update({ name: "TOKEN", value: secret.value })).ask, true);
  assert.equal((await live.secrets.update({ name: "TOKEN", ask: false })).ask, false);
  assertStandsIn(await outputOf(live.start(SHOW)), secret);
  assert.deepEqual(names(await client.vault.list()), []);
  await live.secrets.remove("TOKEN");
  assert.deepEqual(names(await live.secrets.list()), []);
});

scenario("no object and no error shows a value", async ({ open }) => {
  const secret = madeUp();
  const client = await open();
  const child = spawn("true", { secrets: [secret], client });

  await history(child);
  const objects = [child, client, await client.openSession({ secrets: [secret] })];
  for (const secrets of [secret, [secret.value], [{ ...secret, value: [secret.value] }]]) {
    objects.push(await client.start(["true"], { secrets }).then(assert.fail, (error) => error));
  }
  objects.push(spawnSync(SHOW[0], SHOW.slice(1), { secrets: [secret], encoding: "utf8" }));
  assertStandsIn(objects.at(-1).stdout, secret);
  assert.ok(!shown(objects).includes(secret.value));
});

scenario("detection's rules change, and scans follow them", async ({ open, workspace }) => {
  const { detector } = await open();
  const { rules, enabled } = await detector.get();
  const found = async (scan) => (await scan).findings.map(({ kind, line }) => [kind, line]);

  assert.equal(enabled, false);
  assert.deepEqual(await found(detector.scanText(TICKET)), []);
  assert.equal((await detector.change({ enabled: true })).enabled, true);
  assert.equal((await detector.change({ replace: true, add: [RULE] })).enabled, true);
  fs.writeFileSync("notes", `\n${TICKET}\n`);
  assert.deepEqual(await found(detector.scanFile(join(workspace, "notes"))), [["ticket", 2]]);
  await detector.change({ update: [{ ...RULE, min_entropy: 700 }] });
  assert.deepEqual(await found(detector.scanText(TICKET)), []);
  assert.deepEqual((await detector.change({ remove: ["ticket"] })).rules, []);
  const reset = await detector.change({ reset: true, enabled: false });
  assert.deepEqual([reset.rules, reset.enabled], [rules, false]);
});

scenario("a read is answered with stand-ins, and remembered", async ({ open, workspace }) => {
  const client = await open();
  const asked = [];
  const onQuestion = ({ secret_kinds }) => asked.push(secret_kinds) && "stand_ins";

  await client.detector.change({ add: [RULE] });
  fs.writeFileSync("notes", TICKET);
  const session = await client.openSession({ policy: { secrets: { detect: true } }, onQuestion });
  assertStandsIn(await outputOf(session.start(["cat", "notes"])), { value: TICKET });
  assert.deepEqual(asked, [["ticket"]]);

  const [answer] = await session.secrets.answers();
  assert.deepEqual([answer.path, answer.disclosure], [join(workspace, "notes"), "stand_ins"]);
  assert.deepEqual(await session.secrets.clearAnswers({ paths: [] }), []);
  assert.deepEqual(await session.secrets.clearAnswers({ paths: [answer.path] }), [answer]);
  assert.deepEqual(await session.secrets.answers(), []);
});

scenario("redact masks output, a terminal and a patch", async ({ open }) => {
  const client = await open();

  await client.detector.change({ add: [RULE] });
  const transaction = await client.beginTransaction();
  fs.writeFileSync("notes", `${TICKET} end\n`);
  for (const redact of [false, true]) {
    const terminal = await client.startTerminal(["cat", "notes"], { redact });
    const texts = [
      await outputOf(client.start(["cat", "notes"], { redact })),
      (await terminal.expect({ exit: true })).lines[0],
      `${(await transaction.diff({ patch: true, redact })).patch}`,
    ];
    for (const text of texts) {
      assert.deepEqual([text.includes(TICKET), text.includes(" end")], [!redact, true], text);
    }
    await terminal.end();
  }
  await transaction.accept();
});
