// What the tests share. Each test gets a scratch folder, with a workspace as the current directory.
import { spawn } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { after, test } from "node:test";
import { fileURLToPath } from "node:url";
import { connect } from "corral-sandbox";

export const CORRAL = process.env.CORRAL_EXECUTABLE;
export const PACKAGE = import.meta.resolve("corral-sandbox");
/** It says that it is running, and then waits to be killed. */
export const FOR_EVER = "echo ready; exec sleep 1000";

// For a whole test file, since the shared servers keep the one that they started with.
const state = process.env.XDG_STATE_HOME = fs.mkdtempSync("/tmp/corral-node-state-");
after(() => fs.rmSync(state, { recursive: true }));

export function scenario(name, body) {
  test(name, async () => {
    const root = fs.realpathSync(fs.mkdtempSync("/tmp/corral-node-test-"));
    const workspace = join(root, "workspace");
    const cleanups = [];
    const open = async (options) => {
      const client = await connect(options);
      cleanups.push(() => client.close());
      return client;
    };

    fs.mkdirSync(workspace);
    process.chdir(workspace);
    try {
      await body({ root, workspace, open, later: (cleanup) => cleanups.push(cleanup) });
    } finally {
      for (const cleanup of cleanups.reverse()) await cleanup();
      process.chdir(fileURLToPath(new URL(".", import.meta.url)));
      fs.rmSync(root, { recursive: true });
    }
  });
}

export const sh = (script) => ["sh", "-c", script];
export const read = (path) => fs.readFileSync(path, "utf8");

export async function finish(execution) {
  const streams = [execution.stdout, execution.stderr];
  const [stdout, stderr] = await Promise.all(streams.map((stream) => stream && text(stream)));
  return { stdout, stderr, ...(await execution.wait()) };
}

/** The events of a child, in order, up to "close". */
export function history(child) {
  const events = [];

  for (const name of ["spawn", "error", "exit", "close"]) {
    child.on(name, (...args) => events.push([name, ...args]));
  }
  return new Promise((resolve) => child.on("close", () => resolve(events)));
}

/** Another Node process, which has the package as `corral`. */
export function startHost(source, options = {}) {
  const program = `import * as corral from ${JSON.stringify(PACKAGE)};\n${source}`;
  return spawn(process.execPath, ["--input-type=module", "-e", program], options);
}

export async function outcomeOf(host) {
  const [stdout, stderr, [code]] =
    await Promise.all([text(host.stdout), text(host.stderr), once(host, "close")]);
  return { code, stdout, stderr };
}

export function writeScript(path, body) {
  fs.mkdirSync(join(path, ".."), { recursive: true });
  fs.writeFileSync(path, `#!/bin/sh\n${body}\n`, { mode: 0o755 });
  return path;
}
