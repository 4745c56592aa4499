// Streams over descriptors that belong to the caller. With child_process a caller may close its
// descriptor as soon as spawn() returns, and the number may then come to mean another file. Node
// has no dup(), so we open the same file again through /proc.
import * as fs from "node:fs";
import { Socket } from "node:net";
import { Readable, Writable } from "node:stream";
import { isatty, ReadStream } from "node:tty";
import { isMainThread } from "node:worker_threads";
import { failure } from "./errors.js";

const { O_APPEND, O_NOCTTY, O_NONBLOCK, O_RDONLY, O_RDWR, O_WRONLY } = fs.constants;
const ACCESS_MODE = 3;
const PIPE_SIZE_MAX = 1 << 20;
/** Node can wait for room only in a descriptor that it then owns. */
const RETRY_MS = 2;

function badDescriptor(fd: number, why: string) {
  return failure("usage", "EBADF", `descriptor ${fd} ${why}`, "pass another, or a stream");
}

/** Opening it again must not give a right that the descriptor lacks. Returns its offset. */
function inspect(fd: number, access: number): number {
  let info: string;

  try {
    info = fs.readFileSync(`/proc/self/fdinfo/${fd}`, "latin1");
  } catch {
    throw badDescriptor(fd, "is not open");
  }
  const mode = parseInt(/^flags:\s*(\d+)/m.exec(info)?.[1] ?? "", 8) & ACCESS_MODE;
  if (mode !== access && mode !== O_RDWR) {
    throw badDescriptor(fd, `is not open for ${access === O_RDONLY ? "reading" : "writing"}`);
  }
  return Number(/^pos:\s*(\d+)/m.exec(info)?.[1]);
}

/** It fails for a socket, and for a pipe or file of another user's. */
function reopen(fd: number, flags: number): number | undefined {
  try {
    return fs.openSync(`/proc/self/fd/${fd}`, flags | O_NONBLOCK | O_NOCTTY);
  } catch {
    return undefined;
  }
}

function isStill(fd: number, original: fs.Stats): boolean {
  try {
    const now = fs.fstatSync(fd);
    return now.dev === original.dev && now.ino === original.ino;
  } catch {
    return false;
  }
}

/** A named pipe whose writer left before we opened it never polls as ended, so read to find out. */
function readPipe(fd: number): Readable {
  const buffer = Buffer.allocUnsafe(PIPE_SIZE_MAX);
  let filled = 0;

  try {
    while (filled < buffer.length) {
      const count = fs.readSync(fd, buffer, filled, buffer.length - filled, null);
      if (count === 0) {
        fs.closeSync(fd);
        return Readable.from([buffer.subarray(0, filled)]);
      }
      filled += count;
    }
  } catch {
    // EAGAIN: there is a writer.
  }
  const socket = new Socket({ fd, writable: false });
  if (filled) socket.unshift(buffer.subarray(0, filled));
  return socket;
}

/** Never a blocking read of a pipe or terminal, which would take input after the target's end. */
export function readDescriptor(fd: number): Readable {
  const offset = inspect(fd, O_RDONLY);
  const status = fs.fstatSync(fd);
  const copy = reopen(fd, O_RDONLY);

  if (copy !== undefined) {
    if (isatty(copy)) return new ReadStream(copy);
    if (status.isFIFO()) return readPipe(copy);
    return fs.createReadStream("", { fd: copy, start: status.isFile() ? offset : undefined });
  }
  if (fd !== 0) throw badDescriptor(fd, "cannot be opened again for relaying");
  if (isMainThread) return process.stdin;

  // Destroying these leaves descriptor 0 open.
  if (isatty(fd)) return new ReadStream(fd);
  if (status.isFIFO() || status.isSocket()) return new Socket({ fd, writable: false });
  return fs.createReadStream("", { fd, fs: { read: fs.read, close: (_, done) => done() } });
}

export function writeDescriptor(fd: number): Writable {
  inspect(fd, O_WRONLY);
  const status = fs.fstatSync(fd);
  const copy = fd > 2 ? reopen(fd, O_WRONLY | O_APPEND) : undefined;

  // A file is written through the original while that lasts, so that the caller's offset moves on.
  const target = () => {
    if (copy !== undefined && !status.isFile()) return copy;
    if (isStill(fd, status)) return fd;
    if (copy !== undefined) return copy;
    throw badDescriptor(fd, "was closed");
  };
  const write = (data: Buffer, done: (error?: Error) => void) => {
    const next = (error: NodeJS.ErrnoException | null, count: number) => {
      if (error?.code === "EAGAIN") setTimeout(write, RETRY_MS, data, done);
      else if (error) done(error);
      else if (count < data.length) write(data.subarray(count), done);
      else done();
    };
    try {
      // At once for a file, so that the number cannot change its meaning after the check.
      if (status.isFile()) process.nextTick(next, null, fs.writeSync(target(), data));
      else fs.write(target(), data, next);
    } catch (error) {
      done(error as Error);
    }
  };

  return new Writable({
    write: (data: Buffer, _, done) => write(data, done),
    destroy(error, done) {
      if (copy === undefined) done(error);
      else fs.close(copy, () => done(error));
    },
  });
}
