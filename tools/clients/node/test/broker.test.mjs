import assert from "node:assert/strict";
import { once } from "node:events";
import * as fs from "node:fs";
import { exec, execFile, spawn, spawnSync } from "corral-sandbox";
import { finish, FOR_EVER, history, read, scenario } from "./support.mjs";

const DENIED = { code: 1, stderr: /Permission denied|No such file/ };

/** A file outside the workspace, and a policy with one rule for its folder. */
function outside(root, action, more = {}) {
  const rule = { path: `${root}/outside`, action };
  const file = `${rule.path}/file`;

  fs.mkdirSync(rule.path);
  fs.writeFileSync(file, "text");
  return { rule, file, policy: { files: [rule], ...more } };
}

/** A handler that answers only when it is told to. */
function held() {
  let onQuestion;
  const asked = new Promise((resolve) => {
    onQuestion = (question, signal) => new Promise((answer) => {
      resolve({ question, answer, signal, withdrawn: once(signal, "abort") });
    });
  });
  return { onQuestion, asked };
}

scenario("a session's rules change only if they are live", async ({ root, open }) => {
  const { rule, file } = outside(root, "allow");
  const client = await open();
  const fixed = await client.openSession();
  const session = await client.openSession({ policy: { live: ["files"] } });

  await assert.rejects(fixed.changeRules({ add: [rule] }), { kind: "not_live" });
  await assert.rejects(execFile("cat", [file], { session }), DENIED);
  assert.equal((await session.changeRules({ add: [rule] })).revision, 1);
  assert.equal((await session.changeRules({ add: [rule] })).revision, 1);
  assert.equal((await session.decide("read", file)).action, "allow");
  assert.equal((await execFile("cat", [file], { session })).stdout, "text");

  const { files, effective } = await session.rules();
  assert.ok(effective.files.some(({ path }) => path === rule.path));
  assert.deepEqual((await session.changeRules({ remove: files })).files, []);
  await assert.rejects(session.changeRules({ remove: files }), { kind: "not_found" });
  await assert.rejects(execFile("cat", [file], { session }), DENIED);
});

scenario("a change that cannot take full effect takes none", async ({ open }) => {
  const add = [{ path: "${workspace}/secret", action: "deny" }];
  const session = await (await open()).openSession({ policy: { live: ["files"] } });

  fs.writeFileSync("secret", "key");
  const child = spawn(FOR_EVER, { session, shell: true });
  await once(child.stdout, "data");
  await assert.rejects(session.changeRules({ add }), { kind: "unenforceable" });
  assert.equal((await session.rules()).revision, 0);

  child.kill();
  await history(child);
  await session.changeRules({ add });
  await assert.rejects(exec("cat secret", { session }), DENIED);
});

scenario("the server and an execution have rules too", async ({ root, open }) => {
  const { rule, file, policy } = outside(root, "allow");
  const client = await open();

  assert.equal((await client.decide("read", file)).action, "deny");
  assert.equal((await client.decide("read", file, { policy })).action, "allow");
  await client.changeRules({ add: [rule] });
  assert.equal((await client.rules()).files[0].path, rule.path);
  assert.equal((await execFile("cat", [file], { client })).stdout, "text");
  assert.deepEqual((await client.changeRules({ replace: true })).files, []);

  const execution = await client.prepare(["cat", file], { policy: { live: ["files"] } });
  assert.equal((await execution.decide("read", file)).action, "deny");
  await execution.commit((await execution.changeRules({ add: [rule] })).policy_digest);
  assert.equal((await finish(execution)).stdout, "text");
});

scenario("only a handler's yes is a yes", async ({ root }) => {
  const { file, policy } = outside(root, "ask");
  const cat = (onQuestion) => execFile("cat", [file], { policy, onQuestion });

  await assert.rejects(cat(), DENIED);
  await assert.rejects(cat(() => "no"), DENIED);
  assert.equal(spawnSync("cat", [file], { policy }).status, 1);
  for (const faulty of [() => true, () => assert.fail("broken")]) {
    const warned = once(process, "warning");
    await assert.rejects(cat(faulty), DENIED);
    assert.equal((await warned)[0].name, "CorralWarning");
  }
  const { stdout } = await cat(async ({ op, target }) => {
    assert.deepEqual([op, target], ["read", file]);
    return "once";
  });
  assert.equal(stdout, "text");
});

scenario("a command's handler comes before its session's", async ({ root, open }) => {
  const { file, policy } = outside(root, "ask");
  const deciders = [];
  const session = await (await open()).openSession({
    policy,
    onQuestion: () => "session",
    onDecision: ({ action, decided_by }) => deciders.push(`${action} ${decided_by}`),
  });

  await assert.rejects(execFile("cat", [file], { session, onQuestion: () => "no" }), DENIED);
  assert.deepEqual(deciders, ["deny host"]);
  await execFile("cat", [file], { session });
  assert.equal(deciders[1], "allow host");
  await execFile("cat", [file], { session, onQuestion: () => "no" });
  assert.equal((await session.rules()).grants.length, 1);
});

scenario("an open question holds up nothing else, and can be withdrawn", async ({ root, open }) => {
  const { file, policy } = outside(root, "ask");
  const begin = async (more) => {
    const client = await open();
    const { onQuestion, asked } = held();
    const options = { policy: { ...policy, ...more }, onQuestion };
    return { client, execution: await client.start(["cat", file], options), ...(await asked) };
  };

  const answered = await begin();
  await exec("true", { client: answered.client });
  answered.answer("once");
  assert.equal((await finish(answered.execution)).stdout, "text");
  assert.ok(!answered.signal.aborted);

  const late = await begin({ ask_timeout_ms: 500 });
  await late.withdrawn;
  late.answer("once");
  assert.equal((await finish(late.execution)).denials[0].decided_by, "timeout");

  for (const end of [({ execution }) => execution.abort(), ({ client }) => client.close()]) {
    const ended = await begin();
    await end(ended);
    await ended.withdrawn;
  }
});

scenario("explain lists what was blocked", async ({ root }) => {
  const { file, policy } = outside(root, "allow");
  const about = (decisions) => decisions.filter(({ target }) => target === file);
  const heard = [];
  const child = spawn("cat", [file], { explain: true, onDecision: (made) => heard.push(made) });

  await history(child);
  const [denial] = about(child.result.denials);
  assert.deepEqual([denial.op, denial.action], ["read", "deny"]);
  assert.match(denial.remedy, /outside/);
  assert.equal(about(heard)[0].remedy, denial.remedy);
  assert.equal(about(spawnSync("cat", [file], { explain: true }).result.denials).length, 1);
  assert.deepEqual(spawnSync("cat", [file]).result.denials, []);
  assert.deepEqual(about((await execFile("cat", [file], { policy, explain: true })).result.denials),
    []);
});

scenario("the host removes and renames under the rules", async ({ root, workspace, open }) => {
  const { file, policy } = outside(root, "ask");
  const client = await open();
  const session = await client.openSession({ policy });
  const [a, b] = ["${workspace}/a", `${workspace}/b`];
  const gist = ({ decision, effect, failure }) => [decision.action, failure ?? effect];

  for (const name of ["a", "b"]) fs.writeFileSync(name, name);
  fs.mkdirSync("folder");
  assert.deepEqual(gist(await session.renameFile(a, b, { noReplace: true })),
    ["allow", "already_exists"]);
  await session.renameFile(a, b, { exchange: true });
  assert.deepEqual([read("a"), read("b")], ["b", "a"]);
  assert.deepEqual(gist(await session.renameFile(a, file)), ["deny", "access_denied"]);
  assert.deepEqual(gist(await session.renameFile(a, b)), ["allow", "renamed"]);
  assert.deepEqual(gist(await session.removeFile(a)), ["allow", "not_found"]);
  assert.deepEqual(gist(await session.removeFile(b)), ["allow", "deleted"]);
  await session.removeFile("${workspace}/folder", { folder: true });
  await assert.rejects(session.openFile(a), { kind: "unsupported", code: "ENOTSUP" });
  assert.deepEqual(fs.readdirSync("."), []);

  assert.deepEqual(gist(await session.removeFile(file)), ["deny", "access_denied"]);
  const { onQuestion, asked } = held();
  const controller = new AbortController();
  const waiting = await client.openSession({ policy, onQuestion });
  const cancelled = waiting.removeFile(file, { signal: controller.signal });
  const { withdrawn } = await asked;
  controller.abort();
  await assert.rejects(cancelled, { name: "AbortError" });
  await withdrawn;
  assert.equal(read(file), "text");

  const execution = await client.prepare(["true"], { policy, onQuestion: () => "once" });
  assert.deepEqual(gist(await execution.removeFile(file)), ["allow", "deleted"]);
});

scenario("a mistake in a request to the broker is an error", async ({ open }) => {
  const session = await (await open()).openSession({ policy: { live: ["files"] } });
  const rule = { path: "/usr", action: "allow", ops: ["read"] };
  const usage = { kind: "usage" };

  await assert.rejects(session.changeRules({ ad: [rule] }), usage);
  await assert.rejects(session.changeRules({ add: [{ ...rule, opps: [] }] }),
    { kind: "policy", message: /^add\[0\]: unknown key/ });
  await session.changeRules({ add: [rule] });

  await assert.rejects(session.decide("open", "/usr"), usage);
  for (const path of ["usr", "/usr\0/bin", undefined]) {
    await assert.rejects(session.decide("read", path), usage);
  }
  await session.decide("read", "/usr");

  assert.throws(() => exec("true", { onQuestion: "once" }), usage);
  assert.throws(() => spawnSync("true", { onQuestion: () => "no" }), usage);
  await exec("true", { onQuestion: () => "no" });
});
