// One conversation with a server: matches replies to requests, and hands events to their owners.
import { create, fromBinary } from "@bufbuild/protobuf";
import type { MessageInitShape } from "@bufbuild/protobuf";
import { sizeDelimitedEncode } from "@bufbuild/protobuf/wire";
import { Audience } from "./audience.js";
import type { ProgressHandler } from "./audience.js";
import { abortError, CorralError, failure, ignore } from "./errors.js";
import type { Execution } from "./execution.js";
import { FrameReader } from "./frames.js";
import { ReplySchema, RequestSchema, WelcomeSchema } from "./generated/corral/protocol_pb.js";
import type { Reply } from "./generated/corral/protocol_pb.js";
import { ErrorSchema, ResultSchema } from "./generated/corral/records_pb.js";
import type * as records from "./generated/corral/records_pb.js";
import { DiffSchema } from "./generated/corral/undo_pb.js";
import type * as json from "./generated/json.js";
import { toJsonForm } from "./json-form.js";
import { Deferred, onAbort } from "./promises.js";
import type { Subscription } from "./subscription.js";
import type { Transport } from "./transport.js";

const VERSION = 1;
const ID_MAX = 2 ** 32 - 1;

export type Body = MessageInitShape<typeof RequestSchema>["body"];
type Answer = NonNullable<Reply["body"]["case"]>;
type Payload<A extends Answer> = Extract<Reply["body"], { case: A }>["value"];
export type ExecutionEvent = Extract<Reply["body"], { case: "started" | "output" | "finished" }>;

export interface Watcher<Event> {
  event(event: Event): void;
  lost(error: CorralError): void;
}

interface Call<A extends Answer, T> {
  answer: A;
  /** Runs before the next frame is read, so whatever it starts to watch misses no event. */
  accept(payload: Payload<A>, id: number): T;
  signal?: AbortSignal;
  /** For a success that crossed with its cancellation. */
  undo?(value: T): Promise<unknown>;
  onProgress?: ProgressHandler;
}

interface Wishes {
  require?: readonly string[];
  maxTerminals?: number;
  signal?: AbortSignal;
}

export function errorOf(record: records.Error, { refusal, conflicts }: Partial<Reply> = {}) {
  return new CorralError(
    toJsonForm<json.Error>(ErrorSchema, record),
    refusal && toJsonForm<json.Result>(ResultSchema, refusal),
    conflicts && toJsonForm<json.Diff>(DiffSchema, conflicts),
  );
}

export class Connection {
  welcome!: json.Welcome;
  /** The server keeps one unfinished threat list for a connection. */
  isSendingThreats = false;
  subscription: Subscription | undefined;
  readonly executions = new Map<number, Watcher<ExecutionEvent>>();
  readonly sessions = new Map<string, Watcher<records.Error | undefined>>();
  /** Those that it has started, until they are ended. They outlast their executions. */
  readonly terminals = new Map<string, Execution>();
  readonly audience: Audience = new Audience(this);
  /** Resolves when the transport is gone, with the reason unless the host asked for that. */
  readonly closed: Promise<CorralError | undefined>;

  readonly #transport: Transport;
  readonly #requests = new Map<number, Watcher<Reply>>();
  readonly #frames = new FrameReader();
  #lastId = 0;
  #hasHeard = false;
  #holdsWhenIdle = true;
  #isEndExpected = false;
  #failure: CorralError | undefined;

  private constructor(transport: Transport) {
    this.#transport = transport;
    transport.incoming.on("data", (chunk: Buffer) => this.#receive(chunk));
    this.closed = transport.ended.then((why) => {
      this.#fail(failure("disconnected", "ECONNRESET", why, "check the server, and connect again"));
      return this.#isEndExpected ? undefined : this.#failure;
    });
  }

  static async open(transport: Transport, { require = [], maxTerminals, signal }: Wishes = {}) {
    const connection = new Connection(transport);
    // Behind a command, the process at the other end of the server's input is not this one.
    const hello = {
      version: VERSION, require: [...require], endWithProcess: transport.isLocal,
      watchProgress: true, terminals: true, maxTerminals,
    };

    try {
      connection.welcome = await connection.call({ case: "hello", value: hello }, {
        answer: "welcome",
        accept: (welcome) => toJsonForm<json.Welcome>(WelcomeSchema, welcome),
        signal,
      });
    } catch (error) {
      transport.destroy();
      throw error;
    }
    return connection;
  }

  get isLocal(): boolean {
    return this.#transport.isLocal;
  }

  call<A extends Answer, T>(body: Body, call: Call<A, T>): Promise<T> {
    if (call.signal?.aborted) return Promise.reject(abortError(call.signal));
    if (this.#failure) return Promise.reject(this.#failure);

    const outcome = new Deferred<T>();
    const id = this.#newId();
    this.send(body, id);
    if (call.onProgress) this.audience.add(id, { onProgress: call.onProgress });

    const stop = onAbort(call.signal, (error) => {
      outcome.reject(error);
      this.ask({ case: "cancel", value: { request: id } }).catch(ignore);
    });
    const lost = (error: CorralError) => {
      stop();
      outcome.reject(error);
    };
    const event = (reply: Reply) => {
      if (reply.body.case === "error") return lost(errorOf(reply.body.value, reply));
      if (reply.body.case !== call.answer) throw new Error(`expected ${call.answer} as a reply`);

      stop();
      const value = call.accept(reply.body.value as never, id);
      if (call.signal?.aborted) call.undo?.(value).catch(ignore);
      outcome.resolve(value);
    };
    this.#requests.set(id, { event, lost });
    this.#review();
    return outcome.promise;
  }

  /** A request whose answer is Done. */
  ask(body: Body, signal?: AbortSignal): Promise<void> {
    return this.call(body, { answer: "done", accept: ignore, signal });
  }

  /** Expects no reply. */
  send(body: Body, id = 0): void {
    if (this.#failure) return;
    const request = create(RequestSchema, { id, body });
    this.#transport.outgoing.write(sizeDelimitedEncode(RequestSchema, request));
  }

  /** From here on, the connection keeps the process alive only while it has work. */
  releaseWhenIdle(): void {
    this.#holdsWhenIdle = false;
    this.#review();
  }

  async close(): Promise<void> {
    this.#isEndExpected ||= !this.#failure;
    this.#fail(failure("disconnected", "ENOTCONN", "the client is closed", "connect again"));
    this.#transport.end();
    await this.closed;
  }

  async shutDown(signal?: AbortSignal): Promise<void> {
    const accept = () => (this.#isEndExpected = true);

    await this.call({ case: "shutdown", value: {} }, { answer: "done", accept, signal });
    await this.close();
  }

  #newId(): number {
    do this.#lastId = (this.#lastId % ID_MAX) + 1;
    while (this.#requests.has(this.#lastId) || this.executions.has(this.#lastId));
    return this.#lastId;
  }

  #review(): void {
    if (this.#holdsWhenIdle) return;
    this.#transport.hold(this.#requests.size + this.executions.size > 0);
  }

  #receive(chunk: Buffer): void {
    if (this.#failure) return;
    try {
      if (!this.#hasHeard) checkIsNotText(chunk);
      this.#hasHeard = true;
      for (const frame of this.#frames.take(chunk)) this.#dispatch(frame);
    } catch (error) {
      const message = `the server does not speak Corral's protocol: ${(error as Error).message}`;
      const remedy = "check that nothing but `corral serve` writes to the connection";
      this.#fail(failure("protocol", "EPROTO", message, remedy));
      this.#transport.end();
    }
    this.#review();
  }

  /** A reply or event that this version does not know is ignored, as the protocol demands. */
  #dispatch(frame: Uint8Array): void {
    const reply = fromBinary(ReplySchema, frame);
    const { id, body } = reply;

    if (id) {
      this.#requests.get(id)?.event(reply);
      this.#requests.delete(id);
      if (!this.executions.has(id)) this.audience.remove(id);
    } else if (body.case === "started" || body.case === "output" || body.case === "finished") {
      this.executions.get(body.value.execution)?.event(body);
    } else if (body.case === "sessionClosed") {
      this.sessions.get(body.value.session)?.event(body.value.error);
    } else if (body.case === "terminalClosed") {
      this.terminals.delete(body.value.terminal);
    } else if (body.case === "asked") {
      this.audience.ask(body.value);
    } else if (body.case === "withdrawn") {
      this.audience.withdraw(body.value.question);
    } else if (body.case === "decided") {
      this.audience.tell(body.value);
    } else if (body.case === "progress") {
      this.audience.report(body.value);
    } else if (body.case === "audited" && body.value.error) {
      this.subscription?.break(errorOf(body.value.error));
    } else if (body.case === "audited" || body.case === "observed" || body.case === "monitor") {
      this.subscription?.add(body, frame.length);
    } else if (body.case === "error") {
      // Some request will never be answered, and there is no telling which.
      this.#fail(errorOf(body.value));
      this.#transport.end();
    }
  }

  #fail(error: CorralError): void {
    if (this.#failure) return;
    this.#failure = error;
    this.audience.clear();
    this.subscription?.end(error);
    for (const watchers of [this.#requests, this.executions, this.sessions]) {
      for (const watcher of watchers.values()) watcher.lost(error);
      watchers.clear();
    }
  }
}

/** A login script's greeting would be read as a length, and we would wait for the rest for ever. */
function checkIsNotText(chunk: Buffer): void {
  const start = chunk.toString("latin1", 0, 60);

  if (/^[ -~\t\r\n]{2}/.test(start)) throw new Error(`it said ${JSON.stringify(start)}`);
}
