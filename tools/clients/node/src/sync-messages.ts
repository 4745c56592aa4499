// What passes between spawnSync() and its worker thread.
import type { MessagePort } from "node:worker_threads";
import type { SpawnOptions } from "./child-options.js";
import type { BufferOptions } from "./collect.js";
import type { Result } from "./generated/json.js";

export enum State { Starting, Idle, Busy, Gone }

export interface Setup {
  port: MessagePort;
  /** One State, in shared memory. */
  state: Int32Array;
}

export interface Job {
  file: string;
  args: string[];
  options: SpawnOptions & BufferOptions;
}

export interface Report {
  status: number | null;
  signal: NodeJS.Signals | null;
  stdout: Uint8Array | null;
  stderr: Uint8Array | null;
  /** Taken apart, since an error loses its class and its fields between threads. */
  error?: { message: string; isCorral: boolean; fields: object };
  result?: Result;
}
