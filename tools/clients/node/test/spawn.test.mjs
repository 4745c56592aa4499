import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import { createRequire } from "node:module";
import { PassThrough, Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { fileURLToPath } from "node:url";
import { spawn } from "corral-sandbox";
import { FOR_EVER, history, outcomeOf, PACKAGE, read, scenario, startHost } from "./support.mjs";

async function running(script = FOR_EVER, options = {}) {
  const child = spawn(script, { shell: true, ...options });
  const events = history(child);

  await new Promise((resolve) => child.stdout.once("data", resolve));
  return { child, events };
}

scenario("import and require give the same functions", () => {
  assert.equal(createRequire(import.meta.url)("corral-sandbox").spawn, spawn);
});

scenario("events, streams and the result", async () => {
  const child = spawn("sh", ["-c", "cat; echo oops >&2; exit 3"]);
  const events = history(child);

  child.stdin.end("héllo");
  const output = await Promise.all([text(child.stdout), text(child.stderr)]);
  assert.deepEqual(output, ["héllo", "oops\n"]);
  assert.deepEqual(await events, [["spawn"], ["exit", 3, null], ["close", 3, null]]);
  assert.deepEqual([child.exitCode, child.result.outcome, child.kill()], [3, "exited", false]);
});

scenario("spawn comes before data, and close comes even if nobody reads", async () => {
  const child = spawn("sh", ["-c", "echo out; echo unread >&2"]);
  const order = [];

  child.on("spawn", () => order.push("spawn")).stdout.on("data", () => order.push("data"));
  await once(child, "close");
  assert.deepEqual(order, ["spawn", "data"]);
});

scenario("a missing program is ENOENT, and an exit status of 127 is not", async () => {
  const [[name, error], close] = await history(spawn("no-such-program", ["x"]));

  assert.deepEqual([name, error.code, error.path], ["error", "ENOENT", "no-such-program"]);
  assert.equal(error.result.outcome, "exec_failed");
  assert.deepEqual(close, ["close", -2, null]);
  assert.deepEqual(await once(spawn("exit 127", { shell: true }), "close"), [127, null]);
});

scenario("kill, both after the start and before it", async () => {
  const { child, events } = await running();
  assert.ok(child.kill() && child.killed);
  assert.deepEqual((await events).at(-1), ["close", null, "SIGTERM"]);

  const early = spawn("sleep", ["1000"]);
  assert.throws(() => early.kill("SIGNOPE"), { kind: "usage" });
  early.kill("SIGKILL");
  assert.deepEqual(await once(early, "close"), [null, "SIGKILL"]);
});

scenario("a timeout kills, or sends killSignal", async () => {
  const child = spawn("sleep", ["1000"], { timeout: 50 });
  assert.deepEqual(await once(child, "close"), [null, "SIGKILL"]);
  assert.deepEqual([child.killed, child.result.outcome], [true, "timed_out"]);

  const gentle = spawn("sleep", ["1000"], { timeout: 50, killSignal: "SIGHUP" });
  assert.deepEqual(await once(gentle, "close"), [null, "SIGHUP"]);
  assert.deepEqual(await once(spawn("true", { timeout: 60_000 }), "close"), [0, null]);
});

scenario("an AbortSignal ends the command, or keeps it from running", async () => {
  const controller = new AbortController();
  const { events } = await running(`trap '' TERM; ${FOR_EVER}`, { signal: controller.signal });

  controller.abort("enough");
  const [, [, error], ...rest] = await events;
  assert.deepEqual([error.name, error.cause], ["AbortError", "enough"]);
  assert.deepEqual(rest, [["exit", null, "SIGKILL"], ["close", null, "SIGKILL"]]);

  await history(spawn("touch", ["no"], { signal: controller.signal }));
  await history(spawn("touch", ["yes"], { signal: new AbortController().signal }));
  assert.deepEqual(fs.readdirSync("."), ["yes"]);
});

scenario("a reader that goes away ends the writer", async () => {
  const { child, events } = await running("exec yes");

  child.stdout.destroy();
  assert.deepEqual((await events).at(-1), ["close", null, "SIGPIPE"]);
});

scenario("input that the target never reads does not hurt the host", async () => {
  const child = spawn("true");

  child.stdin.end(Buffer.alloc(4 << 20));
  assert.deepEqual(await once(child, "close"), [0, null]);
});

scenario("descriptors work even if the caller closes them at once", async ({ root }) => {
  fs.writeFileSync(`${root}/in`, "skip this\n");
  const [input, output] = [fs.openSync(`${root}/in`, "r"), fs.openSync(`${root}/out`, "w")];

  fs.readSync(input, Buffer.alloc(5));
  fs.writeSync(output, "first\n");
  const child = spawn("cat; echo 1 >&2; echo 2", { shell: true, stdio: [input, output, output] });
  [input, output].forEach((fd) => fs.closeSync(fd));
  const reused = ["a", "b"].map((name) => fs.openSync(`${root}/${name}`, "w"));

  await once(child, "exit");
  reused.forEach((fd) => fs.closeSync(fd));
  assert.equal(read(`${root}/out`), "first\nthis\n1\n2\n");
  assert.equal(read(`${root}/a`) + read(`${root}/b`), "");
});

scenario("a descriptor gives only the access that it was opened with", async ({ root }) => {
  const [writable, readable] = ["w", "r"].map((mode) => fs.openSync(`${root}/file`, mode));
  const echo = (fd) => spawn("echo", ["x"], { stdio: ["ignore", fd] });

  assert.throws(() => echo(readable), { code: "EBADF" });
  await once(echo(writable), "close");
  fs.writeSync(writable, "after");
  assert.equal(read(`${root}/file`), "x\nafter");
  [writable, readable].forEach((fd) => fs.closeSync(fd));
});

scenario("a named pipe whose writer has left still ends", async ({ root }) => {
  execFileSync("mkfifo", [`${root}/fifo`]);
  const [writer, reader] = ["r+", "r"].map((mode) => fs.openSync(`${root}/fifo`, mode));

  fs.writeSync(writer, "piped");
  fs.closeSync(writer);
  assert.equal(await text(spawn("cat", { stdio: [reader] }).stdout), "piped");
  fs.closeSync(reader);
});

scenario("streams are relayed, and left open", async () => {
  const sink = new PassThrough();

  await once(spawn("cat", { stdio: [Readable.from(["a", "b"]), sink] }), "close");
  assert.equal(await text(sink.end("c")), "abc");
});

scenario("output that cannot be written is an error", async () => {
  const [full, fine] = ["/dev/full", "/dev/null"].map((path) => fs.openSync(path, "w"));
  const echo = (fd) => once(spawn("echo", { stdio: ["ignore", fd] }), "close");

  await assert.rejects(echo(full), { code: "ENOSPC" });
  await echo(fine);
  [full, fine].forEach((fd) => fs.closeSync(fd));
});

for (const name of ["spawn", "spawnSync"]) {
  scenario(`${name} inherits, and the host then exits though its input is open`, async () => {
    const host = startHost(
      `corral.${name}("head -n 1; echo err >&2", { shell: true, stdio: "inherit" });`,
    );

    host.stdin.write("line\n");
    assert.deepEqual(await outcomeOf(host), { code: 0, stdout: "line\n", stderr: "err\n" });
  });

  // Node connects its own children by sockets, and a shell by pipes.
  scenario(`${name} inherits a shell's pipes`, () => {
    const host = `require("${fileURLToPath(PACKAGE)}").${name}("cat", { stdio: "inherit" })`;
    const pipeline = 'head -c 3000000 /dev/zero | "$0" -e "$1" | wc -c';

    assert.equal(`${execFileSync("sh", ["-c", pipeline, process.execPath, host])}`, "3000000\n");
  });
}
