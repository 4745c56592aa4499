// Writes src/generated from the schemas in proto/, so that no field is listed by hand: the wire
// codecs by protoc-gen-es, and the types of the JSON form by the code below.
import { execFileSync } from "node:child_process";
import { mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { createFileRegistry, fromBinary, ScalarType } from "@bufbuild/protobuf";
import { FileDescriptorSetSchema } from "@bufbuild/protobuf/wkt";

const here = fileURLToPath(new URL(".", import.meta.url));
const schemas = join(here, "../../../proto");
const out = join(here, "src/generated");

// What a user writes, and what a user is given. Each brings in all that it refers to.
const WRITTEN = ["Policy", "Coverage", "AuditFilter", "DetectionRule"];
const GIVEN = [
  "Result", "Probe", "Status", "Welcome", "Rules", "Question", "Answer", "FileOutcome",
  "TransactionList", "Recovery", "Diff", "ExecutionList", "Pruned", "Progress", "BackupList",
  "BackupRestore", "Screen", "Sent", "Threats", "AuditPage", "AuditVerdict", "Observed", "Monitor",
  "DataKeys", "SecretList", "Detection", "SecretScan", "SecretAnswers",
];

function protoc(...args) {
  execFileSync("protoc", [`--proto_path=${schemas}`, ...args], { stdio: "inherit" });
}

/** Only the protocol and what it imports. The other schemas are the runtime's own business. */
function compile() {
  const descriptors = join(out, "descriptors.bin");

  rmSync(out, { recursive: true, force: true });
  mkdirSync(out, { recursive: true });
  protoc(
    `--descriptor_set_out=${descriptors}`,
    "--include_imports",
    "--include_source_info",
    "corral/protocol.proto",
  );
  const set = fromBinary(FileDescriptorSetSchema, readFileSync(descriptors));
  protoc(
    `--plugin=${join(here, "node_modules/.bin/protoc-gen-es")}`,
    `--es_out=${out}`,
    "--es_opt=target=ts,import_extension=js",
    ...set.file.map((file) => file.name),
  );
  return createFileRegistry(set);
}

function reach(type, found) {
  if (type && !found.has(type)) {
    found.add(type);
    for (const field of type.fields ?? []) reach(field.message ?? field.enum, found);
  }
  return found;
}

/** The schema's own comment. The numbers are message_type and field in descriptor.proto. */
function comment(message, field) {
  const path = [4, message.file.messages.indexOf(message)];
  if (field) path.push(2, message.fields.indexOf(field));

  const place = message.file.proto.sourceCodeInfo.location.find((at) => `${at.path}` === `${path}`);
  const text = place?.leadingComments.trim().replace(/\s+/g, " ").replaceAll("*/", "*\\/");
  return text ? `${field ? "  " : ""}/** ${text} */\n` : "";
}

function itemType(field) {
  const scalars = { [ScalarType.STRING]: "string", [ScalarType.BOOL]: "boolean" };
  return (field.message ?? field.enum)?.name ?? scalars[field.scalar] ?? "number";
}

/** A report leaves out empty text, unset words, absent fields, and changes not looked for. */
function member(field, isWritten) {
  const item = itemType(field);

  if (field.fieldKind === "list") {
    if (isWritten) return `${field.name}?: readonly ${item}[]`;
    const mayBeAbsent = field.parent.name === "Result" && field.name === "changes";
    return `${field.name}${mayBeAbsent ? "?" : ""}: ${item}[]`;
  }
  const always = !isWritten && !field.oneof && (item === "number" || item === "boolean");
  return `${field.name}${always ? "" : "?"}: ${item}`;
}

function declare(type, isWritten) {
  if (type.kind === "enum") {
    const words = type.values.filter((value) => value.number).map((value) => value.localName);
    return `export type ${type.name} = "${words.join('" | "').toLowerCase()}";\n`;
  }
  const members = type.fields
    .filter((field) => field.scalar !== ScalarType.BYTES)
    .map((field) => `${comment(type, field)}  ${member(field, isWritten)};\n`);
  return `${comment(type)}export interface ${type.name} {\n${members.join("")}}\n`;
}

const registry = compile();
const reachAll = (names) =>
  names.reduce((found, name) => reach(registry.getMessage(`corral.${name}`), found), new Set());
const written = reachAll(WRITTEN);
const declarations = [...reachAll([...WRITTEN, ...GIVEN])].map((t) => declare(t, written.has(t)));
writeFileSync(join(out, "json.ts"), ["// Written by generate.mjs.\n", ...declarations].join("\n"));
