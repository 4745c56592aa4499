// Runs a child to its end and keeps its output in memory, for exec() and spawnSync().
import type { ChildProcess } from "./child.js";
import { misuse } from "./errors.js";
import { amount } from "./options.js";
import type { Keys } from "./options.js";

const MAX_BUFFER = 1 << 20;

export interface BufferOptions {
  /** All of the command's standard input. */
  input?: string | NodeJS.ArrayBufferView;
  /** For each stream, in bytes. More ends the command. The default is 1 MiB. */
  maxBuffer?: number;
  encoding?: BufferEncoding | "buffer" | null;
}

export type AsText = { encoding: BufferEncoding };
export type AsBytes = { encoding: "buffer" | null };

export const BUFFER_KEYS: Keys<BufferOptions> = { input: true, maxBuffer: true, encoding: true };

export interface Collected {
  stdout: Uint8Array | null;
  stderr: Uint8Array | null;
  /** The stream that went over `maxBuffer`. */
  overflow?: "stdout" | "stderr";
  error?: Error;
}

export function checkBufferOptions({ input, maxBuffer, encoding }: BufferOptions): void {
  amount("maxBuffer", maxBuffer);
  if (encoding && encoding !== "buffer" && !Buffer.isEncoding(encoding)) {
    throw misuse(`there is no encoding "${encoding}"`, 'use "utf8" or "buffer", for example');
  }
  if (input !== undefined && typeof input !== "string" && !ArrayBuffer.isView(input)) {
    throw misuse("input is neither text nor bytes", "give a string or a Buffer");
  }
}

function bytesOf({ buffer, byteOffset, byteLength }: NodeJS.ArrayBufferView): Buffer {
  return Buffer.from(buffer, byteOffset, byteLength);
}

export function decode(data: Uint8Array, encoding: BufferOptions["encoding"]): string | Buffer {
  return encoding && encoding !== "buffer" ? bytesOf(data).toString(encoding) : bytesOf(data);
}

/** It never rejects. */
export function collect(child: ChildProcess, options: BufferOptions): Promise<Collected> {
  const { input, maxBuffer = MAX_BUFFER } = options;
  const found: Collected = { stdout: null, stderr: null };

  const keep = (name: "stdout" | "stderr") => {
    const chunks: Buffer[] = [];
    let room = maxBuffer;

    child[name]?.on("data", (data: Buffer | string) => {
      // The caller may have set an encoding on the stream, for a listener of its own.
      const chunk = typeof data === "string"
        ? Buffer.from(data, child[name]?.readableEncoding ?? "utf8")
        : data;

      if (room > 0) chunks.push(chunk.subarray(0, room));
      room -= chunk.length;
      if (room >= 0 || found.overflow) return;
      found.overflow = name;
      child.stop();
    });
    return () => child[name] && Buffer.concat(chunks);
  };
  const [stdout, stderr] = [keep("stdout"), keep("stderr")];

  child.stdin?.end(typeof input === "object" ? bytesOf(input) : input);
  child.on("error", (error) => (found.error = error));
  return new Promise((resolve) => {
    child.on("close", () => resolve({ ...found, stdout: stdout(), stderr: stderr() }));
  });
}
