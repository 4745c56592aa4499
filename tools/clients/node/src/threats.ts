// The requests about the server's threat list.
import { isUint8Array } from "node:util/types";
import type { Body, Connection } from "./connection.js";
import { failure, misuse } from "./errors.js";
import { ThreatsSchema } from "./generated/corral/protocol_pb.js";
import type { Threats } from "./generated/json.js";
import { toJsonForm } from "./json-form.js";
import { checkOptions } from "./options.js";
import type { Abortable } from "./options.js";

/** @internal */
export function aboutThreats(connection: Connection, body: Body, options: Abortable) {
  checkOptions(options, { signal: true });
  return connection.call(body, {
    answer: "threats",
    accept: (threats) => toJsonForm<Threats>(ThreatsSchema, threats),
    signal: options.signal,
  });
}

async function sendPieces(connection: Connection, data: Uint8Array, options: Abortable) {
  const size = (connection.welcome.quotas?.frame_bytes ?? 0) >>> 1 || data.length;

  for (let offset = 0; ; offset += size) {
    const more = offset + size < data.length;
    const value = { text: data.subarray(offset, offset + size), offset: BigInt(offset), more };
    const threats = await aboutThreats(connection, { case: "loadThreats", value }, options);

    if (!more) return threats;
  }
}

/** @internal */
export async function loadThreatText(
  connection: Connection,
  text: string | Uint8Array,
  options: Abortable,
): Promise<Threats> {
  if (typeof text !== "string" && !isUint8Array(text)) {
    throw misuse("the threat list is not text", "give a string or a Buffer");
  }
  if (connection.isSendingThreats) {
    throw failure("busy", "EBUSY", "this client is sending another threat list", "wait for it");
  }
  connection.isSendingThreats = true;
  try {
    return await sendPieces(connection, Buffer.from(text), options);
  } finally {
    connection.isSendingThreats = false;
  }
}
