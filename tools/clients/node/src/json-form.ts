// Between messages and Corral's JSON form, the one of policy files and reports. It is not
// protobuf's own JSON mapping: enum values are short words, and 64-bit integers are numbers.
import { create, ScalarType } from "@bufbuild/protobuf";
import type { DescEnum, DescField, DescMessage, Message } from "@bufbuild/protobuf";
import { failure, misuse } from "./errors.js";
import type { CorralError } from "./errors.js";
import { AuditFilterSchema } from "./generated/corral/audit_pb.js";
import { PolicySchema } from "./generated/corral/policy_pb.js";
import { CoverageSchema, ResultSchema } from "./generated/corral/records_pb.js";
import type * as json from "./generated/json.js";
import { isExactText, isRecord } from "./options.js";

type Fields = Record<string, unknown>;

function refuse(place: string, message: string, remedy: string): never {
  throw failure("policy", "EINVAL", `${place}: ${message}`, remedy);
}

function expected(place: string, wanted: string): never {
  refuse(place, `expected ${wanted}`, `write ${wanted} here`);
}

function words(type: DescEnum): Map<string, number> {
  const named = type.values.filter((value) => value.number !== 0);
  return new Map(named.map((value) => [value.localName.toLowerCase(), value.number]));
}

function readWord(type: DescEnum, value: unknown, place: string): number {
  const known = words(type);

  if (typeof value !== "string") expected(place, "a word");
  return known.get(value) ??
    refuse(place, `unknown value "${value}"`, `use one of: ${[...known.keys()].join(", ")}`);
}

function readInteger(value: unknown, least: number, most: number, place: string): number {
  if (typeof value === "number" && Number.isInteger(value) && value >= least && value <= most) {
    return value;
  }
  expected(place, `a whole number from ${least} to ${most}`);
}

function readValue(field: DescField, value: unknown, place: string): unknown {
  if (field.message) return readMessage(field.message, value, place);
  if (field.enum) return readWord(field.enum, value, place);

  switch (field.scalar) {
    case ScalarType.BOOL:
      return typeof value === "boolean" ? value : expected(place, "true or false");
    case ScalarType.STRING:
      if (typeof value !== "string") expected(place, "text");
      return isExactText(value) ? value : expected(place, "Unicode without a NUL");
    case ScalarType.INT32:
      return readInteger(value, -(2 ** 31), 2 ** 31 - 1, place);
    case ScalarType.UINT32:
      return readInteger(value, 0, 2 ** 32 - 1, place);
    case ScalarType.UINT64:
      return BigInt(readInteger(value, 0, Number.MAX_SAFE_INTEGER, place));
    case ScalarType.DOUBLE:
      return Number.isFinite(value) ? value : expected(place, "a number");
    default:
      expected(place, "nothing");
  }
}

function readField(field: DescField, value: unknown, place: string): unknown {
  if (field.fieldKind !== "list") return readValue(field, value, place);
  if (!Array.isArray(value)) expected(place, "a list");
  return Array.from(value, (item, index) => readValue(field, item, `${place}[${index}]`));
}

function readMessage<T extends DescMessage>(type: T, value: unknown, place: string) {
  const message = create(type);

  if (!isRecord(value)) expected(place, "a plain object");
  for (const key in value) {
    if (!type.fields.some((field) => field.name === key)) {
      const known = type.fields.map((field) => field.name).join(", ");
      refuse(place, `unknown key "${key}"`, `use one of: ${known}`);
    }
  }
  for (const field of type.fields) {
    if (value[field.name] === undefined) continue;
    (message as Fields)[field.localName] =
      readField(field, value[field.name], `${place}.${field.name}`);
  }
  return message;
}

/** Checks the form. What the policy means is for the server to check. */
export function readPolicy(policy: json.Policy | undefined) {
  return policy === undefined ? undefined : readMessage(PolicySchema, policy, "policy");
}

export function readCoverage(coverage: json.Coverage | undefined) {
  return coverage === undefined ? undefined : readMessage(CoverageSchema, coverage, "coverage");
}

/** A filter has the same form, but what is wrong with it is no fault of a policy's. */
export function readFilter(filter: json.AuditFilter | undefined) {
  try {
    return filter === undefined ? undefined : readMessage(AuditFilterSchema, filter, "filter");
  } catch (error) {
    throw misuse((error as CorralError).message, (error as CorralError).remedy ?? "");
  }
}

export function readRules<T extends DescMessage>(type: T, rules: unknown, place: string) {
  if (rules === undefined) return [];
  if (!Array.isArray(rules)) expected(place, "a list");
  return Array.from(rules, (rule, at) => readMessage(type, rule, `${place}[${at}]`));
}

function writeValue(field: DescField, value: unknown): unknown {
  if (field.message) return writeMessage(field.message, value as Fields);
  // A newer server may know words that this client does not.
  if (field.enum) return field.enum.value[value as number]?.localName.toLowerCase() ?? `${value}`;
  return typeof value === "bigint" ? Number(value) : value;
}

function valueOf(field: DescField, message: Fields): unknown {
  if (!field.oneof) return message[field.localName];

  const chosen = message[field.oneof.localName] as { case?: string; value?: unknown };
  return chosen.case === field.localName ? chosen.value : undefined;
}

function writeMessage(type: DescMessage, message: Fields): Fields {
  const object: Fields = {};

  for (const field of type.fields) {
    const value = valueOf(field, message);

    if (value === undefined || value === "" || (field.enum && value === 0)) continue;
    if (field.scalar === ScalarType.BYTES) continue;
    object[field.name] = Array.isArray(value)
      ? value.map((item) => writeValue(field, item))
      : writeValue(field, value);
  }
  // An empty list would say that nothing changed, when nobody looked.
  if (type === ResultSchema && !object.attribution) delete object.changes;
  return object;
}

/** `Json` is the type of the same name in generated/json.ts. */
export function toJsonForm<Json>(type: DescMessage, message: Message | undefined) {
  return writeMessage(type, message ?? create(type)) as Json;
}
