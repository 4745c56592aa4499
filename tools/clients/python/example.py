"""Runs commands in sandboxes whose workspace is the current directory."""

import asyncio

import corral
import corral.aio

# As subprocess.run, with Corral's result beside the output.
done = corral.run(["echo", "hello"], capture_output=True, text=True, check=True)
print(done.stdout.strip(), done.result.outcome)

policy: corral.Policy = {"files": [{"path": "${workspace}/.env", "action": "deny"}]}
with corral.Client() as client:
    # The target is held until the host has seen the evidence.
    with client.prepare(["seq", "3"], policy=policy) as execution:
        if execution.evidence.network == "enforced":
            execution.commit(execution.policy_digest)
            for line in execution.stdout:
                print("line", int(line))

    # A session keeps /tmp, the home folder and background servers.
    with client.open_session(policy=policy) as session:
        session.run("echo kept >/tmp/note", shell=True, check=True)
        print(session.run(["cat", "/tmp/note"], capture_output=True).stdout)


async def main() -> None:
    async with corral.aio.Client() as client:
        runs = [client.run(["expr", str(n), "*", "2"], capture_output=True) for n in (1, 2, 3)]
        print([int(done.stdout) for done in await asyncio.gather(*runs)])


asyncio.run(main())
