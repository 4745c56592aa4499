// What is left when the host or the server is killed.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import { text } from "node:stream/consumers";
import { exec, spawn, spawnSync } from "corral-sandbox";
import { CORRAL, FOR_EVER, history, read, scenario, sh } from "./support.mjs";
import { startHost, writeScript } from "./support.mjs";

function readProc(pid, name) {
  try {
    return read(`/proc/${pid}/${name}`);
  } catch {
    return "";
  }
}

const statusOf = (pid) => readProc(pid, "stat").split(") ").at(-1).split(" ");
const isAlive = (pid) => !["", "Z", "X"].includes(statusOf(pid)[0]);
const allPids = () => fs.readdirSync("/proc").filter((name) => /^\d+$/.test(name));

function descendants(pid, parents = allPids().map((each) => [each, statusOf(each)[1]])) {
  const children = parents.filter(([, parent]) => parent === `${pid}`).map(([child]) => child);
  return children.flatMap((child) => [child, ...descendants(child, parents)]);
}

/** Node has no pidfd, but a named pipe ends when the last process that holds it does. */
function lifeline(path) {
  execFileSync("mkfifo", [path]);
  const stream = fs.createReadStream(path);
  return { opened: once(stream, "open"), ended: text(stream) };
}

const PREPARE = "const preparing = client.prepare(argv);";
const HOLD = `${PREPARE} const execution = await preparing;`;
const COMMIT = `${HOLD} await execution.commit(execution.policyDigest);`;
const AWAIT_OUTPUT = "await new Promise((resolve) => execution.stdout.once('data', resolve));";
const STEPS = [
  ["it has sent prepare", PREPARE, false],
  ["the target is held", HOLD, false],
  ["it has committed", COMMIT, undefined],
  ["the target is running", COMMIT + AWAIT_OUTPUT, true],
  [
    "the target is running in a session",
    `const execution = await (await client.openSession()).start(argv); ${AWAIT_OUTPUT}`,
    true,
  ],
];

for (const [step, source, hasRun] of STEPS) {
  scenario(`nothing survives a host that is killed when ${step}`, async ({ root, later }) => {
    const server = lifeline(`${root}/server`);
    const executable = writeScript(`${root}/corral`, `exec 9>${root}/server; ${CORRAL} "$@"`);
    const argv = [...sh("touch ran; setsid sh -c 'sleep 1000; :' $0 & echo ready; wait"), root];
    const host = startHost(`
      import { writeSync } from "node:fs";
      const argv = ${JSON.stringify(argv)};
      const client = await corral.connect(${JSON.stringify({ executable })});
      ${source}
      writeSync(1, "there");
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0);
    `, { stdio: ["ignore", "pipe", "inherit"] });

    later(() => host.kill("SIGKILL"));
    await once(host.stdout, "data");
    const [, ...started] = descendants(host.pid);
    assert.ok(started.some(isAlive));

    host.kill("SIGKILL");
    await Promise.all([once(host, "exit"), server.ended]);
    const marked = allPids().filter((pid) => readProc(pid, "cmdline").endsWith(`${root}\0`));
    assert.deepEqual([...started, ...marked].filter(isAlive), []);
    if (hasRun !== undefined) assert.equal(fs.existsSync("ran"), hasRun);
  });
}

scenario("a host that is killed inside spawnSync takes its target along", async ({ later }) => {
  const target = lifeline("alive");
  const host = startHost('corral.spawnSync("exec sleep 1000 >alive", { shell: true });');

  later(() => host.kill("SIGKILL"));
  await target.opened;
  host.kill("SIGKILL");
  await target.ended;
});

scenario("a server that dies fails all that waits on it", async ({ open }) => {
  const kind = "disconnected";
  const target = lifeline("alive");
  const client = await open();
  const session = await client.openSession();
  const held = await client.prepare(["touch", "ran"]);
  const running = await session.start(sh("exec sleep 1000 >alive"));
  const child = spawn(FOR_EVER, { shell: true, client });
  const events = history(child);

  await Promise.all([once(child.stdout, "data"), target.opened]);
  process.kill(client.welcome.server.pid, "SIGKILL");

  const waits = [running.wait(), text(running.stdout), held.started, client.status()];
  await Promise.all(waits.map((wait) => assert.rejects(wait, { kind })));
  assert.match((await client.closed).message, /SIGKILL/);
  assert.equal((await session.closed).kind, kind);
  assert.deepEqual((await events).map(([name]) => name), ["spawn", "error", "exit", "close"]);
  await target.ended;
  assert.ok(!fs.existsSync("ran"));
});

scenario("the shared server is started once, and again after it has died", async ({ root }) => {
  const executable = writeScript(`${root}/corral`, `echo $$ >>${root}/pids; exec ${CORRAL} "$@"`);
  const pids = () => read(`${root}/pids`).trim().split("\n").map(Number);

  await Promise.all([exec("true", { executable }), exec("true", { executable })]);
  const doomed = exec(FOR_EVER, { executable });
  await once(doomed.child, "spawn");
  assert.equal(pids().length, 1);

  process.kill(pids()[0], "SIGKILL");
  await assert.rejects(doomed, { kind: "disconnected" });
  await exec("true", { executable });
  assert.equal(pids().length, 2);

  assert.equal(spawnSync("true", { executable: `${root}/absent` }).error.kind, "disconnected");
  assert.equal(spawnSync("true", { executable }).status, 0);
});
