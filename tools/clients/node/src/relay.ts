// Node cannot pass a descriptor over a socket, so "inherit", a descriptor and a stream are all
// served by copying. The target sees a pipe.
import type { Readable, Writable } from "node:stream";
import { isMainThread } from "node:worker_threads";
import { readDescriptor, writeDescriptor } from "./descriptors.js";
import { ignore } from "./errors.js";

export function relayInput(from: number | Readable, stdin: Writable, fail: (error: Error) => void) {
  const source = typeof from === "number" ? readDescriptor(from) : from;
  // Not by comparing with process.stdin: merely to name that makes descriptor 0 non-blocking.
  const isOurs = source !== from && !(isMainThread && "fd" in source && source.fd === 0);

  source.on("error", fail).pipe(stdin);
  stdin.on("close", () => {
    source.unpipe(stdin).off("error", fail);
    if (isOurs) source.on("error", ignore).destroy();
  });
}

/** Through the process's own streams where it has them, to stay in order with console.log(). */
function sinkOf(to: number | Writable): Writable {
  if (typeof to !== "number") return to;
  if (isMainThread && to === 1) return process.stdout;
  if (isMainThread && to === 2) return process.stderr;
  return writeDescriptor(to);
}

/** Resolves when everything is written, or when nothing more can be. It leaves `to` open. */
export function relayOutput(output: Readable, to: number | Writable, fail: (error: Error) => void) {
  const sink = sinkOf(to);
  const isOurs = sink !== to && !("fd" in sink);

  async function copy(): Promise<void> {
    for await (const chunk of output) {
      const error = await new Promise<Error | null | undefined>((done) => sink.write(chunk, done));
      if (!error) continue;

      // The stream is about to emit it too. A reader that has gone is no failure of the command's.
      sink.once("error", ignore);
      if ((error as NodeJS.ErrnoException).code !== "EPIPE") fail(error);
      return;
    }
  }

  if (isOurs) sink.on("error", ignore);
  return copy().catch(ignore).finally(() => isOurs && sink.destroy());
}
