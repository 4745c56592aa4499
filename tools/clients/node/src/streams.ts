// A target's standard streams, as Node streams. They exist before the execution does, because
// spawn() has to return them at once.
import { Readable, Writable } from "node:stream";
import { ignore } from "./errors.js";
import { Deferred } from "./promises.js";

interface Source {
  /** How much consumed output is worth a message. It is well below the window. */
  batchSize: number;
  acknowledge(bytes: number): void;
  /** More output came after the reader had gone. */
  broken(): void;
}

export class OutputStream extends Readable {
  #source: Source | undefined;
  readonly #queue: Buffer[] = [];
  #isWanted = false;
  #isScheduled = false;
  #handedOver = 0;
  #ending: { error?: Error } | undefined;

  constructor() {
    // Node then asks for a chunk only when the reader has taken the one before.
    super({ highWaterMark: 1 });
    // The execution reports the same error, so one that is not heard here must not end the host.
    this.on("error", ignore);
  }

  attach(source: Source): void {
    this.#source = source;
  }

  deliver(data: Uint8Array): void {
    if (this.destroyed) {
      this.#source?.broken();
      this.#source?.acknowledge(data.length);
      return;
    }
    // A few bytes that wait for a slow reader must not keep a large read buffer alive.
    const isSmall = data.length < data.buffer.byteLength / 2;
    this.#queue.push(
      isSmall ? Buffer.from(data) : Buffer.from(data.buffer, data.byteOffset, data.length),
    );
    this.#schedule();
  }

  /** What has arrived is still delivered. With an error, the reader sees no clean end after it. */
  conclude(error?: Error): void {
    this.#ending ??= { error };
    this.#source = undefined;
    this.#schedule();
  }

  override _read(): void {
    if (this.#source && this.#handedOver >= this.#source.batchSize) {
      this.#source.acknowledge(this.#handedOver);
      this.#handedOver = 0;
    }
    this.#isWanted = true;
    if (!this.#isScheduled) this.#handOver();
  }

  override _destroy(error: Error | null, done: (error: Error | null) => void): void {
    const dropped = this.#queue.splice(0).reduce((sum, chunk) => sum + chunk.length, 0);

    this.#source?.acknowledge(this.#handedOver + dropped);
    done(error);
  }

  /**
   * On a later turn, so that the news of the start reaches the user before any output, and so that
   * a listener that throws does not do so in the middle of the connection's work.
   */
  #schedule(): void {
    if (this.#isScheduled) return;
    this.#isScheduled = true;
    setImmediate(() => {
      this.#isScheduled = false;
      if (this.#isWanted) this.#handOver();
    });
  }

  #handOver(): void {
    const chunk = this.#queue.shift();

    if (chunk) {
      this.#isWanted = false;
      this.#handedOver += chunk.length;
      this.push(chunk);
    } else if (this.#ending?.error) {
      // Not during a read, whose chunk would be lost.
      setImmediate((error) => this.destroy(error), this.#ending.error);
    } else if (this.#ending) {
      this.#isWanted = false;
      this.push(null);
    }
  }
}

interface Sink {
  pieceSize: number;
  /** Resolves when the data is in the target's pipe. */
  write(data: Uint8Array, close: boolean): Promise<void>;
}

export class InputStream extends Writable {
  readonly #sink = new Deferred<Sink>();

  constructor() {
    super();
    // A target may exit without reading. That must not let it end the host.
    this.on("error", ignore);
  }

  attach(sink: Sink): void {
    this.#sink.resolve(sink);
  }

  conclude(error: Error): void {
    this.#sink.reject(error);
    this.destroy();
  }

  override _writev(writes: { chunk: Buffer }[], done: (error?: Error) => void): void {
    const data = Buffer.concat(writes.map(({ chunk }) => chunk));
    this.#send(data).then(() => done(), done);
  }

  override _write(chunk: Buffer, _: string, done: (error?: Error) => void): void {
    this.#send(chunk).then(() => done(), done);
  }

  override _final(done: () => void): void {
    void this.#close().then(done);
  }

  override _destroy(error: Error | null, done: (error: Error | null) => void): void {
    if (!this.writableFinished) void this.#close();
    done(error);
  }

  async #send(data: Buffer): Promise<void> {
    const sink = await this.#sink.promise;

    for (let at = 0; at < data.length; at += sink.pieceSize) {
      await sink.write(data.subarray(at, at + sink.pieceSize), false);
    }
  }

  /** It fails only if the input is closed already. */
  #close(): Promise<void> {
    return this.#sink.promise.then((sink) => sink.write(new Uint8Array(), true)).catch(ignore);
  }
}

export interface Streams {
  stdin: InputStream | null;
  stdout: OutputStream | null;
  stderr: OutputStream | null;
}
