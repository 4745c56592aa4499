// exec() and execFile(). With a callback they behave as child_process's do, and without one as its
// promisified forms do.
import { promisify } from "node:util";
import { ChildProcess } from "./child.js";
import { planLaunch, SPAWN_KEYS, splitArguments } from "./child-options.js";
import type { SpawnOptions } from "./child-options.js";
import { BUFFER_KEYS, checkBufferOptions, collect, decode } from "./collect.js";
import type { AsBytes, BufferOptions, Collected } from "./collect.js";
import { CorralError, misuse } from "./errors.js";
import type { Result } from "./generated/json.js";
import { checkOptions } from "./options.js";

export interface ExecOptions extends Omit<SpawnOptions, "stdio">, BufferOptions {}

export interface ExecOutput<T = string> {
  stdout: T;
  stderr: T;
  result: Result;
}

/** It is also a CorralError if Corral refused the command, or could not run it. */
export interface ExecError<T = string> extends Error {
  /** The exit status, a name such as "ENOENT", or null if a signal ended the command. */
  code: number | string | null | undefined;
  signal: NodeJS.Signals | null;
  killed: boolean;
  cmd: string;
  stdout: T;
  stderr: T;
  result: Result | undefined;
}

export type ExecPromise<T = string> = Promise<ExecOutput<T>> & { child: ChildProcess };
export type ExecCallback<T = string> = (error: ExecError<T> | null, stdout: T, stderr: T) => void;

type Data = string | Buffer;
type Text = ExecOptions & { encoding?: BufferEncoding };
type Bytes = ExecOptions & AsBytes;
type Args = readonly string[];

const KEYS: Record<string, true> = { ...SPAWN_KEYS, ...BUFFER_KEYS };
delete KEYS.stdio;

/** A lost connection gives every command the same error, and each needs one of its own. */
function ownCopy(error: Error): Error {
  if (!(error instanceof CorralError)) return error;
  return Object.assign(new CorralError({ message: error.message }), error);
}

function failureOf(child: ChildProcess, found: Collected, cmd: string): Error | undefined {
  if (found.error) return ownCopy(found.error);
  if (found.overflow) {
    const error = new RangeError(`${found.overflow} maxBuffer length exceeded`);
    return Object.assign(error, { code: "ERR_CHILD_PROCESS_STDIO_MAXBUFFER" });
  }
  if (child.exitCode === 0) return undefined;

  const why = child.result?.error?.message ?? decode(found.stderr ?? new Uint8Array(), "utf8");
  return Object.assign(new Error(`Command failed: ${cmd}\n${why}`), { code: child.exitCode });
}

function start(file: string, args: Args, options: ExecOptions): ExecPromise<Data> {
  checkOptions(options, KEYS);
  checkBufferOptions(options);

  // Without input it gets /dev/null, so that a command that reads does not hang.
  const stdio = [options.input === undefined ? "ignore" : "pipe", "pipe", "pipe"] as const;
  const child = new ChildProcess(planLaunch(file, args, { ...options, stdio }));
  const { encoding = "utf8" } = options;
  const cmd = [file, ...args].join(" ");

  const promise = collect(child, options).then((found) => {
    const output = {
      stdout: decode(found.stdout ?? new Uint8Array(), encoding),
      stderr: decode(found.stderr ?? new Uint8Array(), encoding),
      result: child.result as Result,
    };
    const error = failureOf(child, found, cmd);

    if (!error) return output;
    throw Object.assign(error, output, { cmd, killed: child.killed, signal: child.signalCode });
  });
  return Object.assign(promise, { child });
}

function takeCallback(rest: unknown[]): ExecCallback<Data> | undefined {
  return typeof rest.at(-1) === "function" ? (rest.pop() as ExecCallback<Data>) : undefined;
}

function deliver(promise: ExecPromise<Data>, callback: ExecCallback<Data> | undefined) {
  if (!callback) return promise;
  promise.then(
    ({ stdout, stderr }) => process.nextTick(callback, null, stdout, stderr),
    (error: ExecError<Data>) => process.nextTick(callback, error, error.stdout, error.stderr),
  );
  return promise.child;
}

/** Runs `command` in /bin/sh. It fails unless the exit status is 0. */
export function exec(command: string, options?: Text): ExecPromise;
export function exec(command: string, options: Bytes): ExecPromise<Buffer>;
export function exec(command: string, options?: ExecOptions): ExecPromise<Data>;
export function exec(command: string, callback: ExecCallback): ChildProcess;
export function exec(command: string, options: Text, callback: ExecCallback): ChildProcess;
export function exec(command: string, options: Bytes, callback: ExecCallback<Buffer>): ChildProcess;
export function exec(command: string, ...rest: unknown[]): unknown {
  const callback = takeCallback(rest);
  const options = (rest[0] ?? {}) as ExecOptions;

  if (rest.length > 1) throw misuse("exec takes no list of arguments", "use execFile");
  checkOptions(options, KEYS);
  return deliver(start(command, [], { ...options, shell: options.shell || true }), callback);
}

/** As exec(), without a shell. */
export function execFile(file: string, options?: Text): ExecPromise;
export function execFile(file: string, options: Bytes): ExecPromise<Buffer>;
export function execFile(file: string, args: Args, options?: Text): ExecPromise;
export function execFile(file: string, args: Args, options: Bytes): ExecPromise<Buffer>;
export function execFile(file: string, args: Args, options?: ExecOptions): ExecPromise<Data>;
export function execFile(file: string, callback: ExecCallback): ChildProcess;
export function execFile(file: string, second: Args | Text, done: ExecCallback): ChildProcess;
export function execFile(file: string, args: Args, options: Text, done: ExecCallback): ChildProcess;
export function execFile(
  file: string, args: Args, options: Bytes, done: ExecCallback<Buffer>,
): ChildProcess;
export function execFile(file: string, ...rest: unknown[]): unknown {
  const callback = takeCallback(rest);
  return deliver(start(file, ...splitArguments<ExecOptions>(rest[0], rest[1])), callback);
}

// So that code which promisifies child_process's functions needs only a new import.
for (const run of [exec, execFile]) {
  Object.defineProperty(run, promisify.custom, { value: run, configurable: true });
}
