// child_process's arguments and options, in Corral's terms.
import type { Readable, Writable } from "node:stream";
import { HANDLER_KEYS } from "./audience.js";
import type { Handlers } from "./audience.js";
import type { Client } from "./client.js";
import { CHANGE_KEYS, makeOrder } from "./command.js";
import type { ChangeOptions, CommandOptions, Order, Provenance } from "./command.js";
import { misuse } from "./errors.js";
import type { Policy } from "./generated/json.js";
import { amount, signalNumber } from "./options.js";
import type { Keys } from "./options.js";
import type { Session } from "./session.js";

export type Stdio = "pipe" | "ignore" | "inherit" | number | Readable | Writable | null | undefined;

type Shared = Pick<CommandOptions, "cwd" | "env" | "explain" | "redact" | "secrets">;

export interface SpawnOptions extends Shared, Handlers, ChangeOptions, Provenance {
  /** In the JSON form of a policy file. */
  policy?: Policy;
  stdio?: "pipe" | "ignore" | "inherit" | readonly Stdio[];
  /** Runs the command and its arguments, joined by spaces, in /bin/sh or in the shell named. */
  shell?: boolean | string;
  /** In milliseconds. */
  timeout?: number;
  signal?: AbortSignal;
  /** For `timeout`, `signal` and `maxBuffer`. Without it they kill every process of the command. */
  killSignal?: NodeJS.Signals | number;
  /** Runs it in this session, under the session's policy. */
  session?: Session;
  /** With `session`: this command can change no file of the host's. */
  readOnly?: boolean;
  /** Runs it through this client, and not through the shared server. */
  client?: Client;
  /** The absolute path of the `corral` for the shared server. */
  executable?: string;
  /** It has no effect on Linux, and is accepted because portable code passes it. */
  windowsHide?: boolean;
}

/** @internal */
export const SPAWN_KEYS: Keys<SpawnOptions> = {
  policy: true, cwd: true, env: true, stdio: true, shell: true, timeout: true, signal: true,
  killSignal: true, session: true, readOnly: true, client: true, executable: true,
  windowsHide: true, explain: true, redact: true, secrets: true, origin: true, scope: true,
  ...HANDLER_KEYS, ...CHANGE_KEYS,
};

/** @internal */
export type Route = "pipe" | "ignore" | number | Readable | Writable;

/** @internal */
export interface Launch {
  argv: [string, ...string[]];
  routes: [Route, Route, Route];
  order: Order;
  options: SpawnOptions;
}

/** @internal Both the arguments and the options may be left out. */
export function splitArguments<Options>(args: unknown, options: unknown): [string[], Options] {
  if (Array.isArray(args)) return [args, (options ?? {}) as Options];
  if (args === undefined || args === null) return [[], (options ?? {}) as Options];
  if (options === undefined) return [[], args as Options];
  throw misuse("the arguments are not a list", 'write them as ["-l", "src"]');
}

function routeOf(entry: Stdio, fd: number): Route {
  if (entry === undefined || entry === null) return "pipe";
  if (entry === "inherit") return fd;
  if (entry === "pipe" || entry === "ignore") return entry;
  if (typeof entry === "number" && Number.isInteger(entry) && entry >= 0) return entry;
  if (typeof entry === "object" && (fd === 0 ? "read" : "write") in entry) return entry;
  throw misuse(
    `stdio[${fd}] cannot be ${String(entry)}`,
    'use "pipe", "ignore", "inherit", a descriptor or a stream',
  );
}

/** @internal */
export function routesOf(stdio: SpawnOptions["stdio"]): Launch["routes"] {
  const entries = (Array.isArray(stdio) ? stdio : [stdio, stdio, stdio]) as Stdio[];

  if (entries.length > 3) throw misuse("stdio has more than three entries", "remove the others");
  return [routeOf(entries[0], 0), routeOf(entries[1], 1), routeOf(entries[2], 2)];
}

function checkDestination({ session, client, executable }: SpawnOptions): void {
  if ([session, client, executable].filter((place) => place !== undefined).length > 1) {
    throw misuse("there is more than one place to run it", "give session, client or executable");
  }
  // To fall back on the shared server would run the command under another policy.
  for (const [name, given] of Object.entries({ session, client })) {
    if (given !== undefined && !given?.connection) {
      throw misuse(`${name} is not a ${name} of this package`, "pass the object, and not its id");
    }
  }
}

/** @internal Throws for bad arguments, and starts nothing. */
export function planLaunch(file: string, args: readonly string[], options: SpawnOptions): Launch {
  const { policy, cwd, env, shell, session, readOnly, killSignal, origin, scope } = options;
  const { explain, onQuestion, onDecision, txn, changes, coverage, onProgress } = options;
  const { redact, secrets } = options;

  if (typeof file !== "string" || !file) throw misuse("the command is empty", "name a program");
  if (killSignal !== undefined) signalNumber(killSignal);
  amount("timeout", options.timeout);
  checkDestination(options);

  const argv: Launch["argv"] = shell
    ? [shell === true ? "/bin/sh" : shell, "-c", [file, ...args].join(" ")]
    : [file, ...args];
  const routes = routesOf(options.stdio);
  const [stdin, stdout, stderr] = routes.map((route) => (route === "ignore" ? route : "pipe"));
  // Only the server can keep the order of two streams that end in one place.
  const isMerged = typeof routes[1] !== "string" && routes[1] === routes[2];
  const order = makeOrder(argv, {
    policy, cwd, env, readOnly, explain, onQuestion, onDecision, txn, changes, coverage,
    onProgress, origin, scope, redact, secrets, stdin, stdout,
    stderr: isMerged ? "stdout" : stderr,
    timeout: killSignal === undefined ? options.timeout : undefined,
  }, {
    commit: true,
    isLocal: (session ?? options.client)?.connection.isLocal ?? true,
    session: session?.id,
  });
  return { argv, routes, order, options };
}
