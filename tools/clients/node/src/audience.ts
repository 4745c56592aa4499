// Hands questions, decisions and progress to the host's handlers, and sends the answers back.
import { inspect } from "node:util";
import type { Connection } from "./connection.js";
import { ignore, misuse } from "./errors.js";
import type { Asked, Decided } from "./generated/corral/protocol_pb.js";
import { Consent, DecisionSchema, QuestionSchema } from "./generated/corral/records_pb.js";
import { ProgressSchema } from "./generated/corral/undo_pb.js";
import type { Progress } from "./generated/corral/undo_pb.js";
import type * as json from "./generated/json.js";
import { toJsonForm } from "./json-form.js";
import type { Keys } from "./options.js";

/** `signal` is aborted when the question needs no answer any more. */
export type QuestionHandler =
  (question: json.Question, signal: AbortSignal) => json.Consent | PromiseLike<json.Consent>;

/** `skipped` counts those before this one that were not sent, because the host was not reading. */
export type DecisionHandler = (decision: json.Decision, skipped: number) => unknown;

export type ProgressHandler = (progress: json.Progress) => unknown;

export interface Progressive {
  /** Called a few times a second while a checkpoint, a restore or a prune takes long. */
  onProgress?: ProgressHandler;
}

export interface Handlers {
  /** Answers for an "ask" rule. With no handler, or if it fails, the answer is no. */
  onQuestion?: QuestionHandler;
  /** Hears of each decision of the broker's as it is made. */
  onDecision?: DecisionHandler;
}

/** @internal */
export const HANDLER_KEYS: Keys<Handlers> = { onQuestion: true, onDecision: true };

const CONSENTS = new Map<unknown, Consent>([
  ["no", Consent.NO], ["once", Consent.ONCE], ["session", Consent.SESSION],
  ["stand_ins", Consent.STAND_INS],
]);

type AllHandlers = Handlers & Progressive;

/** @internal */
export function readHandlers({ onQuestion, onDecision, onProgress }: AllHandlers): AllHandlers {
  const handlers = { onQuestion, onDecision, onProgress };

  for (const [name, given] of Object.entries(handlers)) {
    if (given !== undefined && typeof given !== "function") {
      throw misuse(`${name} is ${String(given)}`, "give a function");
    }
  }
  return handlers;
}

/** @internal */
export function readProgress(options: Progressive): ProgressHandler | undefined {
  return readHandlers(options).onProgress;
}

/** A target can make a handler run, so a handler's failure must not end the host. */
function warn(handler: keyof AllHandlers, error: unknown): void {
  const why = error instanceof Error ? error.message : inspect(error);
  process.emitWarning(`${handler} failed: ${why}`, "CorralWarning");
}

async function consult(handler: QuestionHandler, asked: Asked, signal: AbortSignal) {
  const word = await handler(toJsonForm<json.Question>(QuestionSchema, asked.question), signal);
  const consent = CONSENTS.get(word);

  // The server would refuse it, and leave the call held.
  if (consent === Consent.STAND_INS && !asked.question?.secretKinds.length) {
    throw new TypeError('it gave "stand_ins" to a question that has no secret_kinds');
  }
  if (consent) return consent;
  throw new TypeError(`it gave ${inspect(word)}, and not "no", "once", "session" or "stand_ins"`);
}

/** A session's id, or the number of an execution or another request. */
type Owner = string | number;

/** @internal Handlers run in promises of their own, and never while a frame is being read. */
export class Audience {
  readonly #connection: Connection;
  readonly #handlers = new Map<Owner, AllHandlers>();
  readonly #questions = new Map<number, { sandbox: Owner; controller: AbortController }>();

  constructor(connection: Connection) {
    this.#connection = connection;
  }

  add(owner: Owner, handlers: AllHandlers): void {
    this.#handlers.set(owner, handlers);
  }

  /** A question belongs to its sandbox: in a session, a caller can outlive its execution. */
  remove(owner: Owner): void {
    this.#handlers.delete(owner);
    for (const [id, { sandbox }] of this.#questions) if (sandbox === owner) this.withdraw(id);
  }

  clear(): void {
    this.#handlers.clear();
    for (const id of this.#questions.keys()) this.withdraw(id);
  }

  ask(asked: Asked): void {
    const { session = "", execution = 0 } = asked.scope ?? {};
    const id = asked.question?.id ?? 0;
    const handler = this.#handlersOf(asked).find((found) => found.onQuestion)?.onQuestion;
    const controller = new AbortController();
    const { signal } = controller;

    if (!handler) return this.#answer(id, Consent.NO);
    this.#questions.set(id, { sandbox: session || execution, controller });
    void Promise.resolve()
      .then(() => consult(handler, asked, signal))
      .catch((error: unknown) => {
        if (!signal.aborted) warn("onQuestion", error);
        return Consent.NO;
      })
      .then((consent) => this.#questions.delete(id) && this.#answer(id, consent));
  }

  withdraw(id: number): void {
    const question = this.#questions.get(id);

    this.#questions.delete(id);
    if (question) queueMicrotask(() => question.controller.abort());
  }

  tell(decided: Decided): void {
    for (const { onDecision } of this.#handlersOf(decided)) {
      if (!onDecision) continue;
      Promise.resolve(toJsonForm<json.Decision>(DecisionSchema, decided.decision))
        .then((decision) => onDecision(decision, Number(decided.skipped)))
        .catch((error: unknown) => warn("onDecision", error));
    }
  }

  report(progress: Progress): void {
    const onProgress = this.#handlers.get(progress.request)?.onProgress;

    if (!onProgress) return;
    Promise.resolve(toJsonForm<json.Progress>(ProgressSchema, progress))
      .then(onProgress)
      .catch((error: unknown) => warn("onProgress", error));
  }

  /** The execution's come first. */
  #handlersOf({ scope }: Asked | Decided): Handlers[] {
    const owners = scope ? [scope.execution, scope.session] : [];
    return owners.flatMap((owner) => this.#handlers.get(owner) ?? []);
  }

  /** It fails only if it crossed with a withdrawal, or the connection is gone. */
  #answer(question: number, consent: Consent): void {
    this.#connection.ask({ case: "answer", value: { question, consent } }).catch(ignore);
  }
}
