import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import { PassThrough } from "node:stream";
import { buffer } from "node:stream/consumers";
import { CORRAL, FOR_EVER, outcomeOf, read, scenario, sh, startHost } from "./support.mjs";

/** More than the window, so it ends only if its feed is acknowledged. */
const FLOOD = sh("head -c 1500000 /dev/zero | tr '\\0' '\\r'; printf done");

scenario("a shell is typed at, captured, resized and ended", async ({ open }) => {
  const terminal = await (await open()).startTerminal(["sh"], { rows: 5, env: { PS1: "> " } });

  await terminal.expect({ pattern: "^> $" });
  const sent = await terminal.send(["stty ", Buffer.from("si"), { paste: "ze" }, { key: "Enter" }]);
  assert.deepEqual(sent.data, Buffer.from("stty size\r"));
  const first = await terminal.wait({ afterRevision: sent.revision, pattern: "^5 80\\n> $" });
  assert.equal(first.wait_end, "matched");
  assert.deepEqual(first.lines, ["> stty size", "5 80", ">", "", ""]);
  assert.deepEqual(first.cursor, { row: 2, column: 2, visible: true });

  assert.deepEqual((await terminal.resize(6, 40)).terminal.size, { rows: 6, columns: 40 });
  await terminal.type("stty ");
  await terminal.paste("size");
  await terminal.keys("Enter");
  await terminal.expect({ text: "6 40" });

  const result = await terminal.end();
  assert.equal(result.id, terminal.id);
  assert.deepEqual(await terminal.end(), result);
});

scenario("a target that exits leaves its result and its last screen", async ({ open }) => {
  const script = "seq 3; printf '\\033[30ma\\033[38;2;1;2;3mb\\033[mc'; exit 7";
  const terminal = await (await open()).startTerminal(sh(script), { rows: 2 });

  assert.equal((await terminal.execution.wait()).exit_code, 7);
  await terminal.expect({ exit: true });
  const region = { row: 1, columns: 3 };
  const screen = await terminal.capture({ region, cells: true, scrollback: 9, raw: 1, svg: true });
  assert.deepEqual([screen.scrollback, screen.lines], [["1", "2"], ["abc"]]);
  assert.deepEqual(screen.cells[0].cells.map((cell) => cell.foreground), [
    { rgb: "#000000", index: 0 }, { rgb: "#010203" }, undefined,
  ]);
  assert.deepEqual(screen.raw, Buffer.from("c"));
  assert.match(screen.svg, /<svg/);
  await assert.rejects(terminal.expect({ text: "absent" }), { kind: "state", message: /absent/ });
  assert.equal((await terminal.end()).exit_code, 7);
});

scenario("wait reports a timeout, and expect rejects with the screen", async ({ open }) => {
  const terminal = await (await open()).startTerminal(sh(FOR_EVER));
  const never = { text: "absent", timeout: 0.5 };

  await terminal.expect({ text: "ready" });
  assert.equal((await terminal.wait(never)).wait_end, "timed_out");
  await assert.rejects(terminal.expect(never), (error) =>
    error.kind === "timeout" && error.screen.lines[0] === "ready");

  const controller = new AbortController();
  const waiting = terminal.wait({ exit: true, signal: controller.signal });
  controller.abort();
  await assert.rejects(waiting, { name: "AbortError" });
  assert.equal((await terminal.capture()).terminal.running, true);
});

scenario("a zero is never taken for the default, nor a mistake dropped", async ({ open }) => {
  const client = await open({ maxTerminals: 1 });
  const usage = { kind: "usage" };

  await assert.rejects(open({ maxTerminals: 0 }), usage);
  for (const bad of [{ rows: 0 }, { columns: 0 }, { rows: 2 ** 32 + 1 }, { stdin: "pipe" },
    { readOnly: true }, { feed: "cast" }, { record: 1 }]) {
    await assert.rejects(client.startTerminal(["cat"], bad), usage);
  }
  const terminal = await client.startTerminal(sh(`trap '' HUP; ${FOR_EVER}`));
  await assert.rejects(client.startTerminal(["cat"]), { kind: "limit" });
  await assert.rejects(terminal.resize(0, 0), usage);
  for (const bad of [{ timeout: 0 }, { quiet: -1 }, { text: "a", pattern: "a" }, { pattern: /a/ },
    { txet: "a" }, { region: { rows: 0 } }, { raw: true }]) {
    await assert.rejects(terminal.wait(bad), usage);
  }
  await assert.rejects(terminal.send([{ key: "a", paste: "b" }]), usage);
  await assert.rejects(terminal.keys("Entre"), usage);

  await terminal.expect({ text: "ready" });
  // With the default of 50 ms, this timeout would be refused.
  assert.equal((await terminal.wait({ quiet: 0, timeout: 40 })).wait_end, "quiet");
  assert.equal((await terminal.end({ grace: 0 })).signal, 9);
});

scenario("in a session: the gate, a transaction and questions", async ({ root, open }) => {
  const policy = { files: [{ path: `${root}/note`, action: "ask" }] };

  fs.writeFileSync(`${root}/note`, "granted\n");
  const session = await (await open()).openSession({ policy });
  const terminal = await session.prepareTerminal(sh(`cat ${root}/note; touch made`), {
    txn: "dry_run", onQuestion: () => "once",
  });
  const { execution } = terminal;

  assert.equal(execution.evidence.filesystem, "enforced");
  await execution.commit(execution.policyDigest);
  const screen = await terminal.expect({ text: "granted", exit: true });
  assert.equal(screen.terminal.session, session.id);
  assert.deepEqual((await terminal.end()).changes.map(({ path }) => path), ["made"]);
  assert.ok(!fs.existsSync("made"));
});

scenario("a start that fails leaves no terminal and no recording", async ({ open }) => {
  const client = await open();
  const options = { id: "only", record: "cast" };

  await assert.rejects(client.startTerminal(["nonesuch"], options), { code: "ENOENT" });
  await assert.rejects(client.startTerminal(["cat"], { ...options, signal: AbortSignal.abort() }));
  assert.deepEqual([await client.terminals(), fs.readdirSync(".")], [[], []]);
  const held = await client.prepareTerminal(["touch", "made"], options);
  await held[Symbol.asyncDispose]();
  assert.deepEqual([await client.terminals(), fs.readdirSync(".")], [[], ["cast"]]);
});

scenario("the feed and the recording are whole, beyond the window", async ({ open }) => {
  const client = await open();
  const stream = new PassThrough();
  const streamed = buffer(stream);
  const [fed, ...recorded] = await Promise.all([
    { feed: "raw" }, { feed: "raw", record: stream }, { record: "cast", columns: 30 },
  ].map((options) => client.startTerminal(FLOOD, options)));
  const expected = `${"\r".repeat(1500000)}done`;

  assert.ok(`${await buffer(fed.feed)}` === expected);
  for (const terminal of recorded) {
    await terminal.execution.wait();
    await terminal.end();
  }
  stream.end();
  assert.ok(`${await streamed}` === expected);
  const [header, ...events] = read("cast").trim().split("\n").map((line) => JSON.parse(line));
  assert.deepEqual([header.version, header.width], [2, 30]);
  assert.ok(events.map((event) => event[2]).join("") === expected);
});

scenario("a recording follows no link, and its failure is reported", async ({ root, open }) => {
  const client = await open();

  fs.symlinkSync(`${root}/outside`, "cast");
  await assert.rejects(client.startTerminal(["true"], { record: "cast" }), { code: "EEXIST" });
  assert.ok(!fs.existsSync(`${root}/outside`));

  const terminal = await client.startTerminal(FLOOD, { record: fs.createWriteStream("/dev/full") });
  await terminal.execution.wait();
  await assert.rejects(terminal.end(), (error) =>
    error.code === "ENOSPC" && error.result.exit_code === 0);
});

scenario("a shared terminal is listed, attached and ended", async ({ root, open, later }) => {
  const socket = `${root}/socket`;
  const server = spawn(CORRAL, ["serve", "--socket", socket], { cwd: "/" });

  later(() => server.kill());
  await once(server.stdout, "data");
  const [owner, guest] = [await open({ socket }), await open({ socket })];
  const own = await owner.startTerminal(["cat"], { shared: true, id: "pair" });
  const kept = await owner.startTerminal(["cat"]);

  assert.deepEqual((await guest.terminals()).map(({ id }) => id), ["pair"]);
  await assert.rejects(guest.attachTerminal(kept.id), { kind: "not_found" });
  const attached = await guest.attachTerminal("pair");
  await attached.type("hello");
  await own.expect({ text: "hello" });
  assert.deepEqual(await attached.end(), await own.end());

  // Neither handle may reach the next terminal of that name.
  const next = await owner.startTerminal(["cat"], { shared: true, id: "pair" });
  for (const stale of [own, attached]) {
    await assert.rejects(stale.type("a"), { kind: "not_found" });
    await stale[Symbol.asyncDispose]();
  }
  assert.equal((await next.capture()).terminal.running, true);
});

scenario("a terminal that nobody ended does not outlast its client", async () => {
  const host = startHost(`
    const client = await corral.connect();
    const terminal = await client.startTerminal(["cat"], { record: "cast" });
    await client.startTerminal(["cat"], { feed: "raw" });
    await client.close();
    await terminal[Symbol.asyncDispose]();`);

  assert.deepEqual(await outcomeOf(host), { code: 0, stdout: "", stderr: "" });
});
