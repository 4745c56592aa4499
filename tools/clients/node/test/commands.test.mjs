// What would do harm is only ever decided on, and never run.
import assert from "node:assert/strict";
import * as fs from "node:fs";
import { finish, scenario, sh } from "./support.mjs";

const TOUCH = ["touch", "made"];
const RULE = { prefix: TOUCH, action: "deny", reason: "use the generator" };
const policy = { commands: { rules: [RULE] } };

scenario("a list is decided as words, and a string as a script", async ({ open }) => {
  const client = await open();
  const decide = (command) => client.decideCommand(command, { policy });

  assert.match((await decide(TOUCH)).reason, /use the generator/);
  assert.equal((await decide("ls && touch made")).action, "deny");
  assert.equal((await decide(["echo", "&& touch made"])).action, "allow");
  await assert.rejects(decide(undefined), { kind: "usage" });

  const { dangers, opaque, read_only } = await decide("git status");
  assert.deepEqual([dangers, opaque, read_only], [[], false, true]);
  assert.ok((await client.decideCommand("git status", { unconfined: true })).not_read_only);
  assert.equal((await decide("git reset --hard")).dangers.length, 1);
  assert.ok((await decide('eval "$line"')).opaque);
});

scenario("a refusal carries the rule's reason, and a result its dangers", async ({ open }) => {
  const client = await open();

  await assert.rejects(client.start(TOUCH, { policy }), ({ message, result }) =>
    message.includes(RULE.reason) && result.outcome === "refused");
  assert.ok(!fs.existsSync("made"));
  assert.equal((await finish(await client.start(TOUCH))).exit_code, 0);
  const { dangers } = await finish(await client.start(sh("true || git reset --hard")));
  assert.equal(dangers.length, 1);
});

scenario("command rules change at every scope", async ({ open }) => {
  const client = await open();
  const live = { policy: { live: ["commands"] } };

  for (const scope of [client, await client.openSession(live), await client.prepare(TOUCH, live)]) {
    const { commands } = await scope.changeRules({ addCommands: [RULE] });

    assert.deepEqual(commands, [RULE]);
    assert.equal((await scope.decideCommand(TOUCH)).action, "deny");
    await scope.changeRules({ removeCommands: commands });
    assert.equal((await scope.decideCommand(TOUCH)).action, "allow");
    await scope.changeRules({ addCommands: [RULE] });
    assert.deepEqual((await scope.changeRules({ replaceCommands: true })).commands, []);
  }
});
