// One command, from the gate to its result.
import type { Readable, Writable } from "node:stream";
import type { Order } from "./command.js";
import type { Connection, ExecutionEvent } from "./connection.js";
import { CorralError, failure, ignore } from "./errors.js";
import { Stream } from "./generated/corral/protocol_pb.js";
import type { Prepared } from "./generated/corral/protocol_pb.js";
import { EvidenceSchema, ResultSchema } from "./generated/corral/records_pb.js";
import type { Evidence, Result } from "./generated/json.js";
import { toJsonForm } from "./json-form.js";
import { checkOptions, flag, signalNumber } from "./options.js";
import type { Abortable } from "./options.js";
import { abortable, Deferred, onAbort } from "./promises.js";
import { Sandbox } from "./sandbox.js";
import type { OutputStream, Streams } from "./streams.js";

export interface KillOptions {
  /** To the target's process group, as a terminal would, and not to the target alone. */
  group?: boolean;
}

export class Execution extends Sandbox {
  /** The id that the result will have. */
  readonly id: string;
  readonly policyDigest: string;
  /** What was seen in the built sandbox. */
  readonly evidence: Evidence;
  /** The sandbox was one that the policy's `keep_ready` had built ahead. */
  readonly wasReady: boolean;
  readonly stdin: Writable | null;
  /** Read it, or the target blocks when the window is full. */
  readonly stdout: Readable | null;
  readonly stderr: Readable | null;
  /** Resolves when the target's own code is running, and rejects if it never will. */
  readonly started: Promise<void>;

  /** @internal The id of its terminal, or "". */
  readonly terminal: string;
  readonly #connection: Connection;
  readonly #number: number;
  readonly #streams: Streams;
  readonly #started = new Deferred<undefined>();
  readonly #result = new Deferred<Result>();
  #isOver = false;

  private constructor(connection: Connection, number: number, held: Prepared, order: Order) {
    super(connection, { execution: number });
    const { streams } = order;

    this.id = held.id;
    this.policyDigest = held.policyDigest;
    this.evidence = toJsonForm<Evidence>(EvidenceSchema, held.evidence);
    this.wasReady = held.wasReady;
    ({ stdin: this.stdin, stdout: this.stdout, stderr: this.stderr } = streams);
    this.started = this.#started.promise;
    this.terminal = held.terminal;
    this.#connection = connection;
    this.#number = number;
    this.#streams = streams;

    this.#attachInput();
    this.#attachOutput(streams.stdout, Stream.STDOUT);
    this.#attachOutput(streams.stderr, Stream.STDERR);
    if (held.terminal) connection.terminals.set(held.terminal, this);
    connection.audience.add(number, order.handlers);
    connection.executions.set(number, {
      event: (event) => this.#handle(event),
      lost: (error) => this.#lose(error),
    });
  }

  /** @internal */
  static async prepare(connection: Connection, order: Order, signal?: AbortSignal) {
    const execution = await connection.call({ case: "prepare", value: order.request }, {
      answer: "prepared",
      accept: (held, number) => new Execution(connection, number, held, order),
      undo: (unwanted) => unwanted.#discard(),
      onProgress: order.handlers.onProgress,
      signal,
    });
    const stop = onAbort(signal, () => void execution.abort().catch(ignore));

    execution.#result.promise.then(stop, stop);
    return execution;
  }

  /** Lets the target run, if `policyDigest` is that of the policy in force. */
  async commit(policyDigest: string): Promise<void> {
    const value = { execution: this.#number, policyDigest };
    await this.#connection.ask({ case: "commit", value });
  }

  /** Before commit the target never runs. After it, all the execution's processes are killed. */
  async abort(): Promise<void> {
    if (this.#isOver) return;
    await this.#connection.ask({ case: "abort", value: { execution: this.#number } })
      .catch((error: unknown) => {
        if (!this.#isOver) throw error;
      });
  }

  /** Signals a committed target. Rejects with the kind "state" before that, and after its end. */
  async kill(signal: NodeJS.Signals | number = "SIGTERM", options: KillOptions = {}) {
    checkOptions(options, { group: true });
    const group = flag("group", options.group);
    const value = { execution: this.#number, number: signalNumber(signal), group };
    await this.#connection.ask({ case: "signal", value });
  }

  /** Resolves whatever the outcome is. A signal here stops only the waiting. */
  async wait(options: Abortable = {}): Promise<Result> {
    checkOptions(options, { signal: true });
    return abortable(this.#result.promise, options.signal);
  }

  /** A terminal would outlast an abort. */
  #discard(): Promise<void> {
    if (!this.terminal) return this.abort();

    const value = { terminal: this.terminal, grace: { case: "graceMs", value: 0 } } as const;
    return this.#connection.call({ case: "endTerminal", value }, {
      answer: "result",
      accept: ignore,
    });
  }

  #attachInput(): void {
    const { input_bytes = 0, executions = 0 } = this.#connection.welcome.quotas ?? {};

    this.#streams.stdin?.attach({
      // An equal share, so that targets that do not read cannot use up the others' quota.
      pieceSize: Math.min(Math.floor(input_bytes / executions) || 4096, 256 << 10),
      write: async (data, close) => {
        if (this.#isOver) throw closedInput();
        const value = { execution: this.#number, data, close };
        await this.#connection.ask({ case: "writeInput", value }).catch((error: CorralError) => {
          throw error.kind === "state" ? closedInput() : error;
        });
      },
    });
  }

  #attachOutput(output: OutputStream | null, stream: Stream): void {
    let isBroken = false;

    output?.attach({
      batchSize: (this.#connection.welcome.quotas?.output_window_bytes ?? 0) / 4,
      acknowledge: (bytes) => {
        const value = { execution: this.#number, stream, bytes };
        this.#connection.send({ case: "acknowledge", value });
      },
      // The nearest thing to a closed pipe. Without it, `yes` would outlive its reader for ever.
      // A feed is only a copy of what the terminal reads.
      broken: () => {
        if (!isBroken && !this.terminal) this.kill("SIGPIPE", { group: true }).catch(ignore);
        isBroken = true;
      },
    });
  }

  #handle(event: ExecutionEvent): void {
    if (event.case === "started") {
      this.#started.resolve(undefined);
    } else if (event.case === "output") {
      if (event.value.stream === Stream.STDOUT) this.#streams.stdout?.deliver(event.value.data);
      if (event.value.stream === Stream.STDERR) this.#streams.stderr?.deliver(event.value.data);
    } else {
      const result = toJsonForm<Result>(ResultSchema, event.value.result);

      this.#started.reject(new CorralError(result.error ?? NEVER_STARTED, result));
      this.#result.resolve(result);
      this.#end();
    }
  }

  #lose(error: CorralError): void {
    this.#started.reject(error);
    this.#result.reject(error);
    this.#end(error);
  }

  #end(error?: CorralError): void {
    this.#isOver = true;
    this.#connection.executions.delete(this.#number);
    this.#connection.audience.remove(this.#number);
    concludeStreams(this.#streams, error);
  }
}

const NEVER_STARTED = { kind: "cancelled", message: "the command ended as it started" } as const;

function closedInput(): CorralError {
  const remedy = "stop writing, and wait for the result";
  return failure("state", "EPIPE", "the command's standard input is closed", remedy);
}

/** @internal */
export function concludeStreams(streams: Streams, error?: Error): void {
  streams.stdin?.conclude(error ?? closedInput());
  streams.stdout?.conclude(error);
  streams.stderr?.conclude(error);
}
