// The requests about file rules, which are the same for a server and for a sandbox.
import type { Connection } from "./connection.js";
import { misuse } from "./errors.js";
import { FileOp } from "./generated/corral/policy_pb.js";
import { RulesSchema } from "./generated/corral/protocol_pb.js";
import type * as protocol from "./generated/corral/protocol_pb.js";
import { DecisionSchema } from "./generated/corral/records_pb.js";
import type * as json from "./generated/json.js";
import { readRules, toJsonForm } from "./json-form.js";
import { checkOptions, flag, pathText } from "./options.js";
import type { Abortable, Keys } from "./options.js";

export interface RuleChange extends Abortable {
  add?: readonly json.FileRule[];
  /** Each must be there. */
  remove?: readonly json.FileRule[];
  /** Starts from no rules, and not from the present ones. */
  replace?: boolean;
}

/** @internal With neither, it is the server. */
export interface Scope {
  session?: string;
  execution?: number;
}

const KEYS: Keys<RuleChange> = { add: true, remove: true, replace: true, signal: true };

const OPS = new Map<json.FileOp, FileOp>([
  ["read", FileOp.READ], ["write", FileOp.WRITE], ["delete", FileOp.DELETE],
  ["rename", FileOp.RENAME],
]);

const accept = (rules: protocol.Rules) => toJsonForm<json.Rules>(RulesSchema, rules);

/** @internal */
export async function getRules(connection: Connection, scope: Scope, options: Abortable) {
  checkOptions(options, { signal: true });
  const { signal } = options;
  return connection.call({ case: "getRules", value: { scope } }, {
    answer: "rules", accept, signal,
  });
}

/** @internal */
export async function changeRules(connection: Connection, scope: Scope, change: RuleChange) {
  checkOptions(change, KEYS);
  const value = {
    scope,
    add: readRules(change.add, "add"),
    remove: readRules(change.remove, "remove"),
    replace: flag("replace", change.replace),
  };
  const { signal } = change;
  return connection.call({ case: "changeRules", value }, { answer: "rules", accept, signal });
}

/** @internal */
export function decide(
  connection: Connection,
  under: { scope: Scope } | Pick<protocol.Decide, "policy" | "context">,
  op: json.FileOp,
  path: string,
  signal?: AbortSignal,
): Promise<json.Decision> {
  if (!OPS.has(op)) {
    throw misuse(`there is no operation "${op}"`, `use one of: ${[...OPS.keys()].join(", ")}`);
  }
  const value = { ...under, op: OPS.get(op), path: pathText("the path", path) };
  return connection.call({ case: "decide", value }, {
    answer: "decision",
    accept: (decision) => toJsonForm<json.Decision>(DecisionSchema, decision),
    signal,
  });
}
