// A connection's one subscription. The connection never stops reading, so a host that falls behind
// loses the oldest events, and the next one that it takes says how many.
import type { Connection } from "./connection.js";
import { failure, ignore, misuse } from "./errors.js";
import { AuditRecordSchema, MonitorSchema, ObservedSchema } from "./generated/corral/audit_pb.js";
import type { Reply } from "./generated/corral/protocol_pb.js";
import type { AuditFilter, AuditRecord, Monitor, Observed } from "./generated/json.js";
import { readFilter, toJsonForm } from "./json-form.js";
import { checkOptions, flag, positiveCount } from "./options.js";
import type { Abortable, Keys } from "./options.js";
import { Deferred, onAbort } from "./promises.js";

const QUEUED_BYTES_MAX = 4 << 20;

/** Give at least one of the three. `signal` also ends the subscription. */
export interface SubscribeOptions extends Abortable {
  /** Each new audit record, or each that matches a filter. */
  audit?: boolean | AuditFilter;
  /** All that happens in the server's sandboxes, but for output. */
  events?: boolean;
  /** The monitor, every so many milliseconds: from 100 to 60,000. */
  monitorInterval?: number;
}

/** It has one of `record`, `observed` and `monitor`. */
export interface SubscriptionEvent {
  /** How many just before it were dropped, because the host was behind. */
  skipped: number;
  record?: AuditRecord;
  observed?: Observed;
  monitor?: Monitor;
}

type Body = Extract<Reply["body"], { case: "audited" | "observed" | "monitor" }>;

interface Entry {
  body: Body;
  size: number;
}

const KEYS: Keys<SubscribeOptions> = {
  audit: true, events: true, monitorInterval: true, signal: true,
};

function readRequest(options: SubscribeOptions) {
  checkOptions(options, KEYS);
  const { audit } = options;
  const request = {
    audit: typeof audit === "object" || flag("audit", audit),
    filter: typeof audit === "object" ? readFilter(audit) : undefined,
    events: flag("events", options.events),
    monitorIntervalMs: positiveCount("monitorInterval", options.monitorInterval),
  };

  if (request.audit || request.events || request.monitorIntervalMs) return request;
  throw misuse("there is nothing to subscribe to", "give audit, events or monitorInterval");
}

function describe({ case: kind, value }: Body): Omit<SubscriptionEvent, "skipped"> {
  if (kind === "audited") return { record: toJsonForm(AuditRecordSchema, value.record) };
  if (kind === "observed") return { observed: toJsonForm(ObservedSchema, value) };
  return { monitor: toJsonForm(MonitorSchema, value) };
}

/** Events in the order that they came. Leaving a `for await` loop closes it. */
export class Subscription implements AsyncIterableIterator<SubscriptionEvent> {
  readonly #connection: Connection;
  /** By order of arrival. A long array would be copied at each shift(). */
  readonly #queue = new Map<number, Entry>();
  #first = 0;
  #queuedBytes = 0;
  #skipped = 0;
  #change = new Deferred<void>();
  #state: "opening" | "open" | "closed" = "opening";
  #failure: Error | undefined;
  #stopListening = ignore;

  private constructor(connection: Connection) {
    this.#connection = connection;
  }

  /** @internal */
  static async open(connection: Connection, options: SubscribeOptions): Promise<Subscription> {
    const value = readRequest(options);
    const { signal } = options;

    if (connection.subscription) {
      const remedy = "close it first, or use another client";
      throw failure("busy", "EBUSY", "this client has a subscription", remedy);
    }
    const made = connection.subscription = new Subscription(connection);
    const accept = () => made.#begin(signal);
    try {
      await connection.call({ case: "subscribe", value }, { answer: "done", accept, signal });
    } catch (error) {
      made.close();
      throw error;
    }
    return made;
  }

  /** Rejects once all is taken, if the connection or the log failed, or the signal aborted. */
  async next(): Promise<IteratorResult<SubscriptionEvent, undefined>> {
    while (!this.#queue.size) {
      if (this.#failure) throw this.#failure;
      if (this.#state === "closed") return { done: true, value: undefined };
      await this.#change.promise;
    }
    const value = { ...describe(this.#shift()), skipped: this.#skipped };

    this.#skipped = 0;
    return { done: false, value };
  }

  async return(): Promise<IteratorResult<SubscriptionEvent, undefined>> {
    this.close();
    return { done: true, value: undefined };
  }

  /** Nothing more arrives. What has come already can still be taken. */
  close(): void {
    this.end(undefined);
  }

  [Symbol.asyncIterator](): this {
    return this;
  }

  /** @internal What comes before our answer was meant for an earlier subscription. */
  add(body: Body, size: number): void {
    if (this.#state !== "open") return;
    while (this.#queue.size && this.#queuedBytes + size > QUEUED_BYTES_MAX) {
      this.#shift();
      this.#skipped++;
    }
    this.#queue.set(this.#first + this.#queue.size, { body, size });
    this.#queuedBytes += size;
    this.#wake();
  }

  /** @internal The same goes for the news that the log cannot be read. */
  break(why: Error): void {
    if (this.#state === "open") this.end(why);
  }

  /** @internal */
  end(why: Error | undefined): void {
    if (this.#state === "closed") return;
    this.#state = "closed";
    this.#failure = why;
    this.#stopListening();
    this.#connection.subscription = undefined;
    this.#connection.ask({ case: "subscribe", value: {} }).catch(ignore);
    this.#wake();
  }

  #begin(signal: AbortSignal | undefined): void {
    if (this.#state !== "opening") return;
    this.#state = "open";
    this.#stopListening = onAbort(signal, (error) => this.end(error));
  }

  #shift(): Body {
    const entry = this.#queue.get(this.#first) as Entry;

    this.#queue.delete(this.#first++);
    this.#queuedBytes -= entry.size;
    if (entry.body.case === "observed") this.#skipped += Number(entry.body.value.skipped);
    return entry.body;
  }

  #wake(): void {
    this.#change.resolve();
    this.#change = new Deferred();
  }
}
