"""A host that goes as far as the step that it is given, says so, and waits to be killed.

A line on its input makes it finish the launch instead, which is the control.
"""

import os
import signal
import sys

import corral

TARGET = ["sh", "-c", "touch ran; sleep 1000 & echo up; wait"]
step, has_child = sys.argv[1], sys.argv[2] == "True"
client = corral.Client()
server = client.info().server.pid
link = client._host._connection.link

if has_child:
    # A child that holds the connection, as after a fork by C code that Python does not see.
    os.set_inheritable(link._socket.fileno(), True)
    os.posix_spawnp("sh", ["sh", "-c", 'read -r _ <&"$0"', sys.argv[3]], os.environ)


def reach(name):
    if name == step:
        print(server, flush=True)
        sys.stdin.readline()


def send_and_stop(body, fds=()):
    """The stopped server has the frame in its socket, and has not acted on it."""
    del link.send
    os.kill(server, signal.SIGSTOP)
    link.send(body, fds)
    while link._outbox:
        os.sched_yield()
    reach(step)


if step == "prepare sent":
    link.send = send_and_stop
execution = client.prepare(TARGET)
reach("held")
if step == "commit sent":
    link.send = send_and_stop
execution.commit(execution.policy_digest)
reach("committed")
execution.stdout.readline()
reach("running")
client.close()
