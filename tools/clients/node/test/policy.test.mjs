import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { exec, execFile, spawn, spawnSync } from "corral-sandbox";
import { CORRAL, read, scenario } from "./support.mjs";

scenario("a policy is enforced", async () => {
  const policy = { files: [{ path: "${workspace}/secret", action: "deny" }] };

  fs.writeFileSync("secret", "key");
  assert.equal((await exec("cat secret")).stdout, "key");
  await assert.rejects(exec("cat secret", { policy }), { code: 1, stderr: /Permission denied/ });
  assert.equal(spawnSync("cat", ["secret"], { policy }).status, 1);
});

scenario("policies and results have the form of the command line's files", async ({ root }) => {
  const policy = {
    profile: "read-only",
    require: ["process_tree"],
    files: [{ path: "/opt/sdk", action: "allow", ops: ["read"], optional: true }],
    network: { unlisted: "deny" },
    limits: { memory_bytes: 0, cpus: 0.5 },
  };
  // What differs from run to run is compared by its type.
  const steady = (record) => JSON.stringify(record, (key, value) =>
    (/^(id|text|.*_us|.*_bytes)$/.test(key) ? typeof value : value));

  fs.writeFileSync(`${root}/policy`, JSON.stringify(policy));
  execFileSync(CORRAL, ["run", `--policy=${root}/policy`, `--report=${root}/report`, "--", "true"]);
  const { result } = await execFile("true", { policy });
  assert.equal(steady(result), steady(JSON.parse(read(`${root}/report`))));
});

scenario("git, devices, nesting, /proc, presets and limits can be asked for", async () => {
  const policy = {
    allow_git_commit: true,
    devices: ["/dev/no-such*"],
    no_proc: true,
    presets: ["hide-dotenv"],
    limits: { output_bytes: 2 },
  };
  const script = "! test -e /proc/self && ! grep -qs key .env && : >.git/index.lock && echo abc";

  fs.mkdirSync(".git");
  fs.writeFileSync(".env", "key");
  const { stdout, result } = await exec(script, { policy }).catch((reason) => reason);
  assert.deepEqual([stdout, result.limit], ["ab", "output"]);
  assert.ok(result.notices.some((notice) => notice.kind === "no_device"));
  await assert.rejects(exec(script), { code: 1, stdout: "" });
  await assert.rejects(exec("true", { policy: { ...policy, allow_userns: true } }), {
    kind: "policy",
    message: /allow_userns/,
  });
});

scenario("a mistake in a policy is an error that names its place", () => {
  const rule = { path: "/usr", action: "allow", ops: ["read"] };
  const mistakes = [
    [{ keepReady: true }, /^policy: unknown key "keepReady"/],
    [{ files: [rule, { ...rule, opps: [] }] }, /^policy.files\[1\]: unknown key "opps"/],
    [{ files: [{ ...rule, action: "ALLOW" }] }, /^policy.files\[0\].action: unknown value/],
    [{ files: [{ ...rule, ops: ["unspecified"] }] }, /^policy.files\[0\].ops\[0\]: unknown value/],
    [{ files: [{ ...rule, action: 1 }] }, /^policy.files\[0\].action: expected a word/],
    [{ files: [{ ...rule, path: "/\ud800" }] }, /^policy.files\[0\].path: expected Unicode/],
    [{ files: rule }, /^policy.files: expected a list/],
    [{ profile: null }, /^policy.profile: expected text/],
    [{ limits: { cpus: "2" } }, /^policy.limits.cpus: expected a number/],
    [{ limits: { pids: 2 ** 32 } }, /^policy.limits.pids: expected a whole number/],
    [new Map([["profile", "read-only"]]), /^policy: expected a plain object/],
    ["policy.json", /^policy: expected a plain object/],
  ];

  for (const run of [spawn, spawnSync, exec]) {
    for (const [policy, message] of mistakes) {
      assert.throws(() => run("true", { policy }), { kind: "policy", message });
    }
  }
  assert.equal(spawnSync("true", { policy: { files: [rule] } }).status, 0);
});

scenario("a mistake in the options is an error", async ({ open }) => {
  const client = await open();
  const session = await client.openSession();
  const mistakes = [{ polcy: {} }, { uid: 1 }, { timeout: -1 }, { session: session.id }];

  for (const options of mistakes) assert.throws(() => exec("true", options), { kind: "usage" });
  await assert.rejects(exec("true", { readOnly: true }), { kind: "usage" });
  await assert.rejects(exec("true", { session, policy: {} }), { kind: "usage" });
  await assert.rejects(session.start(["true"], { readonly: true }), { kind: "usage" });
  await exec("true", { session, readOnly: true, timeout: 60_000 });
});

scenario("the server's refusal has a kind, a remedy and a result", async () => {
  const error = await exec("true", { policy: { profile: "nope" } }).catch((reason) => reason);

  assert.deepEqual([error.name, error.kind], ["CorralError", "policy"]);
  assert.deepEqual([error.result.outcome, error.result.exit_code], ["refused", 125]);
  assert.match(error.remedy, /read-only/);
  await exec("true", { policy: { profile: "read-only" } });
});
