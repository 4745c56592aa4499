"""Runs commands in Corral's sandboxes. `corral.aio` has the same for asyncio.

The public API is the names here and the modules aio, policy and records.
"""

from subprocess import DEVNULL, PIPE, STDOUT

from . import policy, records
from ._audience import Question
from ._blocking import Client, Execution, Reader, Session, run
from ._errors import (
    CalledProcessError,
    ConnectionLost,
    CorralError,
    ExecError,
    FileError,
    NotLiveError,
    PolicyError,
    TimeoutExpired,
    UnenforceableError,
)
from ._files import OpenedFile
from ._run import CompletedProcess
from .policy import Policy
from .records import Result

__all__ = [
    "DEVNULL",
    "PIPE",
    "STDOUT",
    "CalledProcessError",
    "Client",
    "CompletedProcess",
    "ConnectionLost",
    "CorralError",
    "ExecError",
    "Execution",
    "FileError",
    "NotLiveError",
    "OpenedFile",
    "Policy",
    "PolicyError",
    "Question",
    "Reader",
    "Result",
    "Session",
    "TimeoutExpired",
    "UnenforceableError",
    "policy",
    "records",
    "run",
]
