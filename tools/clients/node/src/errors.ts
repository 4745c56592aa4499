// The one error type, for what the server refuses and for what the client does.
import { constants } from "node:os";
import type * as json from "./generated/json.js";
import type { Screen } from "./terminal.js";

/** The protocol's kinds, and "disconnected" for a lost connection. Later versions add more. */
export type ErrorKind = json.ErrorKind | "disconnected";

/** @internal */
export interface ErrorRecord extends Omit<Partial<json.Error>, "kind"> {
  kind?: ErrorKind;
}

export class CorralError extends Error {
  override readonly name = "CorralError";
  readonly kind: ErrorKind;
  /** What to do about it. */
  readonly remedy: string | undefined;
  /** The name of the nearest errno, such as "ENOENT". */
  readonly code: string | undefined;
  /** Negative, as everywhere in Node. */
  readonly errno: number | undefined;
  /** The step of the launch that failed. */
  readonly step: string | undefined;
  /** For a command that never ran: the refusal as a result, with any evidence that there is. */
  readonly result: json.Result | undefined;
  /** For a restore that was refused with the kind "conflict": the later edits. */
  readonly conflicts: json.Diff | undefined;
  /** For a terminal's expect() that failed: what the terminal showed. */
  readonly screen: Screen | undefined;

  /** @internal */
  constructor(record: ErrorRecord = {}, result?: json.Result, conflicts?: json.Diff) {
    super(record.message ?? "Corral gave no reason");
    this.kind = record.kind ?? "system";
    this.remedy = record.remedy;
    this.code = Object.entries(constants.errno).find(([, number]) => number === record.errnum)?.[0];
    this.errno = record.errnum ? -record.errnum : undefined;
    this.step = record.step;
    this.result = result;
    this.conflicts = conflicts;
  }
}

type Code = keyof typeof constants.errno;

export function failure(kind: ErrorKind, code: Code, message: string, remedy?: string) {
  return new CorralError({ kind, errnum: constants.errno[code], message, remedy });
}

export function misuse(message: string, remedy: string): CorralError {
  return failure("usage", "EINVAL", message, remedy);
}

/** The same shape as Node's own, whose class is not exported. */
export function abortError(signal: AbortSignal): Error {
  const error = new Error("The operation was aborted", { cause: signal.reason });
  return Object.assign(error, { name: "AbortError", code: "ABORT_ERR" });
}

/** For a failure that is reported some other way, or that changes nothing. */
export function ignore(): void {}
