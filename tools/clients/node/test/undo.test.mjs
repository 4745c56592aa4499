import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import { createServer } from "node:net";
import { exec, spawnSync } from "corral-sandbox";
import { CORRAL, FOR_EVER, read, scenario, sh } from "./support.mjs";

const EDIT = "echo new >file; echo made >made";
const EDITS = ["file modified", "made added"];
const BEFORE = { file: "old\n" };
const AFTER = { file: "new\n", made: "made\n" };

const tree = () => Object.fromEntries(fs.readdirSync(".").map((name) => [name, read(name)]));
const changes = (record) => record.changes.map(({ path, kind }) => `${path} ${kind}`);

function withFile(name, body) {
  scenario(name, async (context) => {
    fs.writeFileSync("file", BEFORE.file);
    await body({ ...context, client: await context.open() });
  });
}

withFile("a transaction is accepted, restored and pruned", async ({ client, workspace }) => {
  const { result } = await client.withTransaction(() => exec(EDIT, { client }), { label: "try" });
  const transaction = await client.attachTransaction(result.transactions[0]);
  const { info } = transaction;

  assert.deepEqual([info.state, info.label, info.workspace], ["accepted", "try", workspace]);
  assert.deepEqual([changes(result), result.attribution.uncertain], [EDITS, false]);
  assert.deepEqual(await client.executions({ workspace }), info.executions);
  assert.deepEqual(changes(await client.diff(result.id)), EDITS);
  const diff = await transaction.diff({ patch: true, skip: 1 });
  assert.deepEqual(changes(diff), EDITS.slice(1));
  assert.match(diff.patch.toString(), /\+made\n$/);

  assert.deepEqual([(await transaction.restore()).state, tree()], ["restored", BEFORE]);
  assert.deepEqual([(await transaction.undoRestore()).state, tree()], ["accepted", AFTER]);
  assert.deepEqual((await client.prune({ workspace, keep: 1 })).dropped, []);
  assert.deepEqual((await client.prune({ workspace: ".", all: true })).dropped, [info.id]);
  assert.deepEqual((await client.transactions({ workspace })).transactions, []);
});

withFile("a rejection rolls back what is covered", async ({ client }) => {
  const coverage = { exclude: ["made"] };

  await assert.rejects(
    client.withTransaction(() => exec(`${EDIT}; exit 3`, { client }), { coverage }), { code: 3 });
  assert.deepEqual(tree(), { ...BEFORE, made: "made\n" });
  assert.ok((await client.withTransaction((own) => own.rollback({ discard: true }))).after.outline);
});

withFile("a rollback that fails hides neither error", async ({ client }) => {
  const cause = new Error("mine");
  const failing = client.withTransaction(async () => {
    await client.start(sh(FOR_EVER));
    throw cause;
  });

  await assert.rejects(failing, ({ errors }) => errors[0] === cause && errors[1].kind === "busy");
});

withFile("a refused restore names the later edits", async ({ client }) => {
  const transaction = await client.beginTransaction();

  await assert.rejects(client.beginTransaction(), { kind: "conflict", conflicts: undefined });
  await exec(EDIT, { client });
  await transaction.accept();
  fs.writeFileSync("file", "later\n");
  const error = await transaction.restore().catch((caught) => caught);
  assert.deepEqual([error.kind, changes(error.conflicts)], ["conflict", EDITS.slice(0, 1)]);
  await transaction.restore({ force: true });
  assert.deepEqual(tree(), BEFORE);
});

withFile("a command has a transaction of its own", async ({ client }) => {
  const { result } = spawnSync(EDIT, { shell: true, txn: "dry_run" });

  assert.deepEqual([changes(result), result.rolled_back, tree()], [EDITS, true, BEFORE]);
  await assert.rejects(
    client.start(sh(EDIT), { txn: "keep", coverage: { max_bytes: 1 } }), { kind: "limit" });
  assert.deepEqual(changes((await exec(EDIT, { changes: true })).result), EDITS);
});

withFile("recovery rolls back what a closed client left", async ({ client, open, workspace }) => {
  const other = await open();
  const { id } = await other.beginTransaction();

  await exec(EDIT, { client: other });
  await other.close();
  const [{ transaction, action }] = await client.recover({ workspace });
  assert.deepEqual([transaction.id, action, tree()], [id, "rolled_back", BEFORE]);
});

withFile("an aborted begin does not stay open", async ({ client, workspace }) => {
  const controller = new AbortController();
  const begin = client.beginTransaction({ signal: controller.signal });
  const list = ["txn", "list", "--json"];

  // With this thread held up, the reply crosses with the cancellation.
  while (!/"open"/.test(execFileSync(CORRAL, list)));
  controller.abort();
  await assert.rejects(begin, { name: "AbortError" });
  while ((await client.transactions({ workspace })).transactions[0].state !== "accepted");
});

withFile("a long diff comes in pages", async ({ client }) => {
  const folder = Array(14).fill("f".repeat(250)).join("/");
  const pages = [];

  fs.mkdirSync(folder, { recursive: true });
  const { id } = await client.withTransaction((transaction) => {
    for (let number = 0; number < 700; number++) fs.writeFileSync(`${folder}/${number}`, "");
    return transaction;
  });
  for await (const page of client.diffPages(id)) pages.push(changes(page));
  assert.ok(pages.length > 1);
  assert.deepEqual([pages.flat().length, new Set(pages.flat()).size], [700, 700]);
});

withFile("a mistake is not taken for something wider", async ({ client }) => {
  await assert.rejects(client.start(sh(EDIT), { txn: "dry-run" }), { kind: "usage" });
  await assert.rejects(client.beginTransaction({ coverage: { exclud: [] } }), /unknown key/);
  await assert.rejects(client.prune({ workspace: "", all: true }), { kind: "usage" });
  await assert.rejects(client.prune({ keep: 0 }), { kind: "usage" });
  await assert.rejects(client.restoreBackup("id", { paths: [] }), { kind: "usage" });
  assert.deepEqual(tree(), BEFORE);
});

scenario("progress is heard before the answer", async ({ root, open, later }) => {
  // A Welcome, and then for request 2 a Progress and a Pruned.
  const replies = [
    "\x04\x08\x01\x22\x00", "\x0e\xd2\x01\x0b\x08\x02\x12\x05prune\x18\x07\x05\x08\x02\xca\x01\x00",
  ];
  const server = createServer((to) => to.on("data", () => to.write(replies.shift(), "latin1")));
  const heard = [];

  await once(server.listen(`${root}/socket`), "listening");
  later(() => server.close());
  const client = await open({ socket: `${root}/socket` });
  await client.prune({ onProgress: ({ phase, files }) => heard.push(phase, files) });
  assert.deepEqual(heard, ["prune", 7]);
});

withFile("backups", async ({ client, workspace }) => {
  const session = await client.openSession({ policy: { backup: { workspace: true } } });

  assert.equal(await session.commitBackups(), undefined);
  assert.ok((await session.backUp("${workspace}/file")).open);
  const saved = await session.commitBackups({ label: "by hand" });
  const { id } = (await exec(EDIT, { session })).result;

  const { commits } = await client.backups({ workspace, path: "file", session: session.id });
  assert.deepEqual(commits.map((each) => each.label ?? each.id), ["by hand", id]);
  assert.deepEqual((await client.inspectBackup(id, { skip: 1 })).files, [{ path: "made" }]);
  assert.equal((await client.restoreBackup(id, { paths: ["made"] })).files[0].status, "removed");
  assert.deepEqual(tree(), { file: "new\n" });
  assert.deepEqual([(await client.restoreBackup(saved.id)).failures, tree()], [0, BEFORE]);
});
