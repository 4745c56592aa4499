import assert from "node:assert/strict";
import * as fs from "node:fs";
import { pathToFileURL } from "node:url";
import { promisify } from "node:util";
import { CorralError, exec, execFile, spawnSync } from "corral-sandbox";
import { outcomeOf, scenario, startHost } from "./support.mjs";

scenario("exec gives output, and rejects for a failure", async () => {
  const { stdout, stderr, result } = await exec("echo out; echo err >&2; cat");

  assert.deepEqual([stdout, stderr, result.exit_code], ["out\n", "err\n", 0]);
  await assert.rejects(exec("echo out; exit 4"), { code: 4, signal: null, stdout: "out\n" });
  await assert.rejects(exec("kill $$"), { code: null, signal: "SIGTERM", killed: false });
  await assert.rejects(exec("sleep 1000", { timeout: 20 }), { killed: true, message: /timed out/ });
  await assert.rejects(execFile("no-such-program"), { code: "ENOENT", kind: "exec" });
  await assert.rejects(exec("true", { signal: AbortSignal.abort() }), { name: "AbortError" });
});

scenario("callbacks and promisify", async () => {
  const [error, stdout] = await new Promise((resolve) => {
    execFile("sh", ["-c", "echo out; exit 2"], (...args) => resolve(args));
  });

  assert.deepEqual([error.code, stdout], [2, "out\n"]);
  assert.equal((await promisify(exec)("echo out")).stdout, "out\n");
});

scenario("large binary input comes back whole", async () => {
  const input = Buffer.alloc(20 << 20, "\x00\xff\x80abcd", "latin1");
  const options = { input, encoding: "buffer", maxBuffer: input.length };

  assert.ok((await execFile("cat", options)).stdout.equals(input));
  assert.ok(spawnSync("cat", options).stdout.equals(input));
});

scenario("maxBuffer", async () => {
  const code = "ERR_CHILD_PROCESS_STDIO_MAXBUFFER";

  assert.equal((await exec("echo abc", { maxBuffer: 4 })).stdout, "abc\n");
  await assert.rejects(exec("echo abcd", { maxBuffer: 4 }), { code, stdout: "abcd" });
  await assert.rejects(exec("yes >&2"), { code, message: /^stderr/ });
  assert.equal(spawnSync("yes", { maxBuffer: 4 }).error.code, "ENOBUFS");
});

scenario("many commands at once each get their own output", async () => {
  const words = Array.from({ length: 24 }, (_, index) => `${index}`);
  const outputs = await Promise.all(words.map((input) => execFile("cat", { input })));

  assert.deepEqual(outputs.map(({ stdout }) => stdout), words);
});

scenario("spawnSync", async () => {
  const done = spawnSync("sh", ["-c", "cat; exit 5"], { input: "in", encoding: "utf8" });
  assert.deepEqual([done.status, done.signal, done.output], [5, null, [null, "in", ""]]);
  assert.deepEqual([done.error, done.result.outcome], [undefined, "exited"]);

  const missing = spawnSync("no-such-program");
  assert.ok(missing.error instanceof CorralError && missing.error.remedy);
  assert.deepEqual([missing.status, missing.error.code], [null, "ENOENT"]);

  const late = spawnSync("sleep", ["1000"], { timeout: 20 });
  assert.deepEqual([late.status, late.signal, late.error.code], [null, "SIGKILL", "ETIMEDOUT"]);
  assert.equal(spawnSync("true", { stdio: "ignore" }).stdout, null);
});

scenario("each call uses the host's directory and environment as they are now", async (here) => {
  const script = "pwd; echo $PASSED,$UNNAMED,$SET";
  const options = { shell: true, encoding: "utf8", policy: { env: ["PASSED"] }, env: { SET: "s" } };

  fs.mkdirSync("sub");
  for (const value of ["1", "2"]) {
    process.env.PASSED = process.env.UNNAMED = value;
    assert.equal((await exec(script, options)).stdout, `${here.workspace}\n${value},,s\n`);
    assert.equal(spawnSync(script, options).stdout, `${here.workspace}\n${value},,s\n`);
  }
  assert.equal((await exec("pwd", { cwd: pathToFileURL("sub") })).stdout, `${process.cwd()}/sub\n`);
  await assert.rejects(exec("pwd", { cwd: here.root }), { kind: "usage" });
});

scenario("the shared servers let an idle host exit, and not a busy one", async () => {
  const host = startHost(`
    corral.spawnSync("true");
    await corral.exec("true");
    corral.exec("echo late").then(({ stdout }) => process.stdout.write(stdout));
  `);
  assert.deepEqual(await outcomeOf(host), { code: 0, stdout: "late\n", stderr: "" });
});
