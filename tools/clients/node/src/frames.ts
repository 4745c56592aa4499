// Cuts a byte stream into frames: a varint length, then that many bytes.

/** Far above any reply, and low enough that a wrong length cannot exhaust the host's memory. */
const FRAME_MAX = 64 << 20;
const LENGTH_BYTES_MAX = 5;

export class FrameReader {
  #length = 0;
  #lengthBytes = 0;
  /** The frame whose length is known, and which came in more than one piece. */
  #body: Buffer | undefined;
  #filled = 0;

  /** Yields each frame that `chunk` completes. Throws where the framing is lost. */
  *take(chunk: Buffer): Generator<Buffer> {
    let at = 0;

    while (at < chunk.length) {
      if (this.#body) {
        const copied = chunk.copy(this.#body, this.#filled, at);
        at += copied;
        this.#filled += copied;
        if (this.#filled < this.#body.length) return;
        yield this.#body;
        this.#body = undefined;
        continue;
      }

      const length = this.#addToLength(chunk.readUInt8(at++));
      if (length === undefined) continue;
      if (length <= chunk.length - at) {
        yield chunk.subarray(at, (at += length));
      } else {
        this.#body = Buffer.allocUnsafe(length);
        this.#filled = 0;
      }
    }
  }

  #addToLength(byte: number): number | undefined {
    const length = (this.#length += (byte & 0x7f) * 128 ** this.#lengthBytes++);

    if (length > FRAME_MAX || this.#lengthBytes > LENGTH_BYTES_MAX) {
      throw new Error("a frame's length makes no sense");
    }
    if (byte & 0x80) return undefined;
    this.#length = this.#lengthBytes = 0;
    return length;
  }
}
