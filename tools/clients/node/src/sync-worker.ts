// The thread that does spawnSync()'s work. The caller is asleep, so every way out must wake it.
import { workerData } from "node:worker_threads";
import { ChildProcess } from "./child.js";
import { planLaunch } from "./child-options.js";
import { collect } from "./collect.js";
import type { Collected } from "./collect.js";
import { CorralError, failure } from "./errors.js";
import { State } from "./sync-messages.js";
import type { Job, Report, Setup } from "./sync-messages.js";

const { port, state } = workerData as Setup;

function become(next: State): void {
  Atomics.store(state, 0, next);
  Atomics.notify(state, 0);
}

function dismantle(error: Error): Report["error"] {
  return { message: error.message, isCorral: error instanceof CorralError, fields: { ...error } };
}

function errorOf(child: ChildProcess, { error, overflow }: Collected): Error | undefined {
  if (error) return error;
  if (overflow) {
    return failure("limit", "ENOBUFS", `${overflow} is longer than maxBuffer`, "raise maxBuffer");
  }
  if (!child.timedOut) return undefined;
  return failure("timeout", "ETIMEDOUT", "the command timed out", "allow it more time");
}

async function run({ file, args, options }: Job): Promise<Report> {
  const child = new ChildProcess(planLaunch(file, args, options));
  const found = await collect(child, options);
  const error = errorOf(child, found);

  return {
    status: found.error ? null : child.exitCode,
    signal: child.signalCode,
    stdout: found.stdout,
    stderr: found.stderr,
    error: error && dismantle(error),
    result: child.result,
  };
}

function unstarted(error: Error): Report {
  return { status: null, signal: null, stdout: null, stderr: null, error: dismantle(error) };
}

port.on("message", async (job: Job) => {
  port.postMessage(await run(job).catch(unstarted));
  become(State.Idle);
});
process.on("exit", () => become(State.Gone));
become(State.Idle);
