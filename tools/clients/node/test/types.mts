// Only compiled, never run: the declarations must accept what is right and refuse what is wrong.
import { connect, CorralError, exec, execFile, spawn, spawnSync } from "corral-sandbox";
import type { ErrorKind, FileOutcome, Limit, Limits, Policy, Result, Rules } from "corral-sandbox";

export async function use(): Promise<unknown[]> {
  const policy: Policy = { files: [{ path: "/opt", action: "allow", ops: ["read"] }] };
  const text: string = (await exec("true", { policy })).stdout;
  const bytes: Buffer = (await execFile("true", [], { encoding: "buffer" })).stdout;
  const line: string = spawnSync("true", { encoding: "utf8" }).stdout;
  const session = await (await connect()).openSession({ policy });
  const result: Result = await (await session.start(["true"], { readOnly: true })).wait();

  spawn("true").on("exit", (code) => code?.toFixed()).stdout.resume();
  // @ts-expect-error: not a word of the schema.
  spawn("true", { policy: { files: [{ action: "permit" }] } });
  // @ts-expect-error: keys are snake_case.
  spawn("true", { policy: { keepReady: true } });
  // @ts-expect-error: the stream may be null.
  spawn("true", { stdio: "inherit" }).stdout.resume();
  // @ts-expect-error: an answer is a word.
  spawn("true", { onQuestion: () => true });
  // @ts-expect-error: the thread that would answer is asleep.
  spawnSync("true", { explain: true, onQuestion: () => "no" });
  // @ts-expect-error: internals are not published.
  void session.connection;
  return [text, bytes, line, result.usage?.wall_us, result instanceof CorralError && result.remedy];
}

export async function limited(limits: Limits): Promise<Limit | undefined> {
  const policy: Policy = {
    allow_git_commit: true, allow_userns: true, no_proc: false, devices: [], presets: [], limits,
  };
  return (await exec("true", { policy })).result.limit;
}

export async function undo(): Promise<[Buffer, ErrorKind[]]> {
  const client = await connect();

  spawnSync("true", { txn: "dry_run", coverage: { exclude: ["build"] } });
  // @ts-expect-error: not a mode.
  spawn("true", { txn: "dry" });
  // @ts-expect-error: only accept and rollback can discard.
  await (await client.attachTransaction("id")).restore({ discard: true });
  const { patch } = await client.withTransaction((txn) => txn.diff({ patch: true }), {
    onProgress: ({ files }) => files.toFixed(),
  });
  return [patch, ["conflict", "busy", "damaged"]];
}

export async function broker(): Promise<[Rules, FileOutcome, ErrorKind[]]> {
  const session = await (await connect()).openSession({
    onQuestion: async ({ op }, signal) => (op === "read" && !signal.aborted ? "once" : "no"),
    onDecision: (decision, skipped) => decision.decided_by === "host" && skipped.toFixed(),
  });
  const rules = await session.changeRules({ remove: (await session.rules()).files });

  // @ts-expect-error: not an operation.
  await session.decide("open", "/etc");
  return [rules, await session.removeFile("~/old"), ["not_live", "unenforceable"]];
}

export async function network(): Promise<[number, string[]]> {
  const client = await connect();
  const policy: Policy = { network: { rules: [{ host: "a.test", http: [{ path: "/docs" }] }] } };

  await client.changeRules({ removeNetwork: (await client.rules()).network });
  // @ts-expect-error: not an operation.
  await client.decideNetwork({ host: "a.test", port: 53, op: "udp", policy });
  return [(await client.loadThreats(["/a"])).count, (await client.threats(["a.test"])).listed];
}

export async function audit(): Promise<[string[], Buffer | undefined]> {
  const client = await connect();
  const policy: Policy = { commands: { forbidden: ["sudo"] }, no_audit: true };

  await exec("true", { policy, origin: "agent", scope: "chat" });
  await client.changeRules({ removeCommands: (await client.rules()).commands });
  // @ts-expect-error: not an outcome.
  await client.queryAudit({ filter: { outcome: "refuzed" } });
  for await (const { record } of await client.subscribe({ audit: { dangerous: true } })) {
    if (record) return [record.dangers, undefined];
  }
  return [(await client.decideCommand("ls")).dangers, await client.data.get("a", "b")];
}

export async function secrets(): Promise<[string | undefined, number | undefined]> {
  const client = await connect();
  const secret = { name: "TOKEN", value: Buffer.from("value"), hosts: ["a.test"] };
  const policy: Policy = { live: ["secrets"], secrets: { use: [{ name: "KEPT" }], detect: true } };
  const session = await client.openSession({ policy, onQuestion: () => "stand_ins" });

  await exec("true", { secrets: [secret], redact: true });
  await client.vault.update({ name: "TOKEN", ask: false });
  // @ts-expect-error: only an update can do without a value.
  await session.secrets.add({ name: "TOKEN", hosts: ["a.test"] });
  await client.detector.change({ replace: true, add: (await client.detector.get()).rules });
  const { findings } = await client.detector.scanText("text");
  return [(await session.secrets.answers())[0]?.disclosure, findings[0]?.line];
}

export async function terminals(): Promise<[Buffer, number | undefined, Result]> {
  const client = await connect({ maxTerminals: 2 });
  await using terminal = await client.startTerminal(["vi"], { rows: 30, record: "vi.cast" });
  const { revision } = await terminal.send(["i", { paste: "text" }, { key: "Escape" }]);
  const screen = await terminal.expect({ afterRevision: revision, cells: true, raw: 100 });

  // @ts-expect-error: a terminal has no streams to route.
  await client.startTerminal(["vi"], { stdin: "pipe" });
  // @ts-expect-error: only the client that started it has its execution.
  void (await client.attachTerminal("id")).execution;
  return [screen.raw, screen.cells[0]?.cells[0]?.foreground?.index, await terminal.end()];
}
