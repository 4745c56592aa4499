// Run it from a project's folder: node example.mjs
import { connect, exec } from "corral-sandbox";

// One command, as with child_process.
const { stdout, result } = await exec("echo hello from $CORRAL_SANDBOX", {
  policy: { profile: "read-only" },
  timeout: 10_000,
});
console.log(stdout.trim(), `(network: ${result.evidence.network})`);

// A session keeps /tmp between commands, and the gate lets the host look before anything runs.
const client = await connect();
try {
  const session = await client.openSession();
  await exec("echo kept > /tmp/note", { session });

  const execution = await session.prepare(["cat", "/tmp/note"]);
  if (execution.evidence.filesystem === "enforced") await execution.commit(execution.policyDigest);
  else await execution.abort();

  for await (const chunk of execution.stdout) process.stdout.write(chunk);
  process.exitCode = (await execution.wait()).exit_code;
} finally {
  await client.close();
}
