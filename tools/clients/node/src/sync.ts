// spawnSync(). Node has no blocking sockets, so a worker thread runs the command while this thread
// sleeps. The worker and its server are kept for the next call, and keep no process alive.
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { MessageChannel, receiveMessageOnPort, SHARE_ENV, Worker } from "node:worker_threads";
import type { MessagePort } from "node:worker_threads";
import { planLaunch, SPAWN_KEYS, splitArguments } from "./child-options.js";
import type { Route, SpawnOptions } from "./child-options.js";
import { BUFFER_KEYS, checkBufferOptions, decode } from "./collect.js";
import type { AsText, BufferOptions } from "./collect.js";
import { CorralError, failure, ignore, misuse } from "./errors.js";
import type { Result } from "./generated/json.js";
import { checkOptions } from "./options.js";
import { State } from "./sync-messages.js";
import type { Job, Report, Setup } from "./sync-messages.js";

/** A worker that cannot load says so by an event, which a sleeping thread never hears. */
const WORKER_START_MS = 30_000;

/** They need this thread to be awake. */
type AsyncOnly =
  "signal" | "session" | "readOnly" | "client" | "onQuestion" | "onDecision" | "onProgress";

export interface SpawnSyncOptions extends Omit<SpawnOptions, AsyncOnly>, BufferOptions {}

export interface SpawnSyncReturns<T> {
  status: number | null;
  signal: NodeJS.Signals | null;
  /** As in child_process, it is null, despite its type, if the stream was not a pipe. */
  stdout: T;
  stderr: T;
  output: [null, T | null, T | null];
  /** The command did not run, timed out (ETIMEDOUT), or went over `maxBuffer` (ENOBUFS). */
  error?: Error;
  result: Result | undefined;
}

const KEYS: Record<string, true> = { ...SPAWN_KEYS, ...BUFFER_KEYS };
delete KEYS.signal;
delete KEYS.session;
delete KEYS.readOnly;
delete KEYS.client;
delete KEYS.onQuestion;
delete KEYS.onDecision;
delete KEYS.onProgress;

let helper: { port: MessagePort; state: Int32Array } | undefined;

function startWorker() {
  const { port1, port2 } = new MessageChannel();
  const state = new Int32Array(new SharedArrayBuffer(4));
  const worker = new Worker(join(__dirname, "sync-worker.js"), {
    workerData: { port: port2, state } satisfies Setup,
    transferList: [port2],
    env: SHARE_ENV,
    execArgv: [],
  });

  worker.on("error", ignore).unref();
  Atomics.wait(state, 0, State.Starting, WORKER_START_MS);
  return { port: port1, state };
}

function runInWorker(job: Job): Report {
  if (!helper || Atomics.load(helper.state, 0) !== State.Idle) helper = startWorker();
  const { port, state } = helper;

  if (Atomics.compareExchange(state, 0, State.Idle, State.Busy) === State.Idle) {
    port.postMessage(job);
    while (Atomics.load(state, 0) === State.Busy) Atomics.wait(state, 0, State.Busy);
  }
  const reply = receiveMessageOnPort(port);
  if (reply) return reply.message as Report;

  const remedy = "if the program is bundled, leave corral-sandbox out of the bundle";
  throw failure("system", "EIO", "the worker thread of spawnSync is gone", remedy);
}

/** A stream cannot cross to another thread, but its descriptor can. */
function transferable(route: Route) {
  if (typeof route !== "object") return route;
  if ("fd" in route && typeof route.fd === "number") return route.fd;
  throw misuse("a stream in stdio has no descriptor", "pass a descriptor, or use spawn()");
}

function revive({ message, isCorral, fields }: NonNullable<Report["error"]>): Error {
  return Object.assign(isCorral ? new CorralError({ message }) : new Error(message), fields);
}

type Text = SpawnSyncOptions & AsText;
type Bytes = SpawnSyncOptions & { encoding?: "buffer" | null };
type Args = readonly string[];

export function spawnSync(command: string, options: Text): SpawnSyncReturns<string>;
export function spawnSync(command: string, options?: Bytes): SpawnSyncReturns<Buffer>;
export function spawnSync(command: string, args: Args, options: Text): SpawnSyncReturns<string>;
export function spawnSync(command: string, args: Args, options?: Bytes): SpawnSyncReturns<Buffer>;
export function spawnSync(
  command: string, args: Args, options?: SpawnSyncOptions,
): SpawnSyncReturns<string | Buffer>;
export function spawnSync(file: string, second?: unknown, third?: unknown): unknown {
  const [args, options] = splitArguments<SpawnSyncOptions>(second, third);

  checkOptions(options, KEYS);
  checkBufferOptions(options);
  const stdio = planLaunch(file, args, options).routes.map(transferable);
  if (options.input !== undefined) stdio[0] = "pipe";
  const cwd = options.cwd instanceof URL ? fileURLToPath(options.cwd) : options.cwd;

  const env = { ...options.env };
  const report = runInWorker({ file, args, options: { ...options, stdio, cwd, env } });
  const stdout = report.stdout && decode(report.stdout, options.encoding);
  const stderr = report.stderr && decode(report.stderr, options.encoding);
  return {
    status: report.status,
    signal: report.signal,
    stdout,
    stderr,
    output: [null, stdout, stderr],
    ...(report.error && { error: revive(report.error) }),
    result: report.result,
  };
}
