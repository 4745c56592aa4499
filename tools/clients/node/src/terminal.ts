// A terminal that the host drives, whichever connection started it.
import type { Body, Connection } from "./connection.js";
import { CorralError, failure, misuse } from "./errors.js";
import type { Execution } from "./execution.js";
import { ResultSchema } from "./generated/corral/records_pb.js";
import { ScreenSchema } from "./generated/corral/terminal_pb.js";
import type * as json from "./generated/json.js";
import { toJsonForm } from "./json-form.js";
import { checkOptions } from "./options.js";
import type { Abortable } from "./options.js";
import { duration, readKeystroke, readSize, readView, readWait } from "./terminal-requests.js";
import type { CaptureOptions, Keystroke, WaitOptions } from "./terminal-requests.js";

export interface Screen extends json.Screen {
  terminal: json.TerminalInfo;
  cursor: json.Cursor;
  /** Empty unless it was asked for. */
  raw: Buffer;
}

export interface Sent extends json.Sent {
  /** What the input was encoded as. */
  data: Buffer;
}

export interface HangUpOptions extends Abortable {
  /** Milliseconds between the hang-up and the kill. The default is 2,000, and 0 kills at once. */
  grace?: number;
}

export class Terminal {
  readonly id: string;

  readonly #connection: Connection;
  /** Only the connection that started a terminal has its execution, and hears of its end. */
  readonly #execution: Execution | undefined;
  #result: json.Result | undefined;

  /** @internal */
  constructor(connection: Connection, id: string, execution: Execution | undefined) {
    this.id = id;
    this.#connection = connection;
    this.#execution = execution;
  }

  /** All of it is sent, in order, or none. */
  async send(input: readonly Keystroke[], options: Abortable = {}): Promise<Sent> {
    checkOptions(options, { signal: true });
    if (!Array.isArray(input)) throw misuse("the input is not a list", "put it in [ ]");

    const value = { terminal: this.#name(), input: Array.from(input, readKeystroke) };
    return this.#connection.call({ case: "sendToTerminal", value }, {
      answer: "sent",
      accept: (sent) => ({ data: Buffer.from(sent.data), revision: Number(sent.revision) }),
      signal: options.signal,
    });
  }

  type(text: string | Uint8Array): Promise<Sent> {
    return this.send([text]);
  }

  /** Between paste brackets, if the target has asked for them. */
  paste(text: string): Promise<Sent> {
    return this.send([{ paste: text }]);
  }

  keys(...keys: string[]): Promise<Sent> {
    return this.send(keys.map((key) => ({ key })));
  }

  /** The last screen stays readable after the target has ended, until end(). */
  async capture(options: CaptureOptions = {}): Promise<Screen> {
    const value = { terminal: this.#name(), view: readView(options) };
    return this.#screen({ case: "captureTerminal", value }, options.signal);
  }

  async resize(rows: number, columns: number, options: Abortable = {}): Promise<Screen> {
    checkOptions(options, { signal: true });
    const value = { terminal: this.#name(), size: readSize(rows, columns) };
    return this.#screen({ case: "resizeTerminal", value }, options.signal);
  }

  /** Resolves also when the time runs out or the target ends first: see the screen's `wait_end`. */
  async wait(options: WaitOptions = {}): Promise<Screen> {
    const value = readWait(this.#name(), options);
    return this.#screen({ case: "waitForTerminal", value }, options.signal);
  }

  /** As wait(), but rejects unless what it waited for came. The error has the `screen`. */
  async expect(options: WaitOptions = {}): Promise<Screen> {
    const screen = await this.wait(options);
    const sought = options.text ?? options.pattern;
    const unseen = sought === undefined ? "" : ` while waiting for ${JSON.stringify(sought)}`;
    const remedy = "see what it shows in the error's `screen`";

    if (screen.wait_end === "timed_out") {
      const message = `the time ran out on the terminal "${this.id}"${unseen}`;
      throw Object.assign(failure("timeout", "ETIMEDOUT", message, remedy), { screen });
    }
    if (screen.wait_end === "exited" && unseen) {
      const message = `the target of the terminal "${this.id}" ended${unseen}`;
      throw Object.assign(failure("state", "ESRCH", message, remedy), { screen });
    }
    return screen;
  }

  /** Hangs up, kills what is left, and frees the id. Ending it again gives the same result. */
  async end(options: HangUpOptions = {}): Promise<json.Result> {
    checkOptions(options, { grace: true, signal: true });
    const { signal } = options;
    const value = { terminal: this.id, grace: duration("graceMs", "grace", options.grace) };

    try {
      if (this.#isOpen) {
        this.#result = await this.#connection.call({ case: "endTerminal", value }, {
          answer: "result",
          accept: (result) => toJsonForm<json.Result>(ResultSchema, result),
          signal,
        });
      }
    } catch (error) {
      // Another connection may have ended it meanwhile.
      if (this.#isOpen) throw error;
    }
    return this.#result ?? (this.#execution as Execution).wait({ signal });
  }

  /** Ends it, unless it is gone already. */
  async [Symbol.asyncDispose](): Promise<void> {
    await this.end().catch((error: unknown) => {
      const kind = error instanceof CorralError && error.kind;
      // Another connection's terminal outlives this connection.
      if (kind !== "not_found" && !(kind === "disconnected" && this.#execution)) throw error;
    });
  }

  get #isOpen(): boolean {
    if (this.#result) return false;
    return !this.#execution || this.#connection.terminals.get(this.id) === this.#execution;
  }

  /** Once it has been ended, its id may go to a later terminal with another policy. */
  #name(): string {
    if (this.#isOpen) return this.id;
    throw failure("not_found", "ENOENT", `the terminal "${this.id}" has ended`, "start a new one");
  }

  #screen(body: Body, signal?: AbortSignal): Promise<Screen> {
    return this.#connection.call(body, {
      answer: "screen",
      accept: (screen) =>
        ({ ...toJsonForm<Screen>(ScreenSchema, screen), raw: Buffer.from(screen.raw) }),
      signal,
    });
  }
}
