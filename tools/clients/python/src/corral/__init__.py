"""Runs commands in Corral's sandboxes. `corral.aio` has the same for asyncio.

The public API is the names here and the modules aio, policy and records.
"""

from subprocess import DEVNULL, PIPE, STDOUT

from . import policy, records
from ._audience import Question
from ._blocking import Client, Execution, Reader, Session, Transaction, run
from ._errors import (
    BusyError,
    CalledProcessError,
    ConflictError,
    ConnectionLost,
    CorralError,
    DamagedError,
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
    "BusyError",
    "CalledProcessError",
    "Client",
    "CompletedProcess",
    "ConflictError",
    "ConnectionLost",
    "CorralError",
    "DamagedError",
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
    "Transaction",
    "UnenforceableError",
    "policy",
    "records",
    "run",
]
