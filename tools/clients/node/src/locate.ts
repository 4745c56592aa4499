// Finds programs that run outside the sandbox. The workspace is not trusted, yet `npm run`, direnv
// and virtual environments all put parts of it on PATH, so those parts are passed over.
import { accessSync, constants, realpathSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { isAbsolute, join, resolve } from "node:path";
import { failure, misuse } from "./errors.js";

function isWithin(folder: string, path: string): boolean {
  return join(path, "/").startsWith(join(folder, "/"));
}

function real(path: string): string {
  try {
    return realpathSync.native(path);
  } catch {
    return path;
  }
}

function isProgram(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

/**
 * Services start in / and shells in the home folder. Neither can be a workspace, and passing
 * over them would hide /usr/bin or ~/.local/bin.
 */
function untrustedFolders(workspace = "."): string[] {
  const home = homedir();
  const folders = [process.cwd(), resolve(workspace.replace(/^~(?=\/|$)/, () => home))];

  return [...folders, ...folders.map(real)].filter(
    (folder) => ![home, real(home), "/"].includes(folder),
  );
}

export function findOnPath(name: string, remedy: string, workspace?: string): string {
  const untrusted = untrustedFolders(workspace);
  const isSuspect = (path: string) =>
    path.includes("/node_modules/.bin/") || untrusted.some((folder) => isWithin(folder, path));

  for (const entry of (process.env.PATH ?? "").split(":").filter(isAbsolute)) {
    const path = join(entry, name);
    if (!isProgram(path)) continue;

    // A link may lead into the workspace, or lie in it and lead anywhere.
    const program = real(path);
    if (![path, join(real(entry), name), program].some(isSuspect)) return program;
  }
  // Not ENOENT, which callers take to mean that their command was not found.
  throw failure(
    "unsupported",
    "ENOSYS",
    `${name} is not on PATH, outside the current directory, the workspace and node_modules/.bin`,
    remedy,
  );
}

/** The path that the host or its user chose, if either did. */
export function chosenCorral(option: string | undefined): string | undefined {
  const path = option ?? (process.env.CORRAL_EXECUTABLE || undefined);

  if (path === undefined || isAbsolute(path)) return path;
  const source = option === undefined ? "CORRAL_EXECUTABLE" : "executable";
  throw misuse(`${source} is the relative path "${path}"`, "give an absolute path");
}

export function findCorral(option: string | undefined, workspace?: string): string {
  const remedy = "install Corral, or set CORRAL_EXECUTABLE to its absolute path";
  return chosenCorral(option) ?? findOnPath("corral", remedy, workspace);
}
