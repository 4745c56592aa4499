"""Runs commands in Corral's sandboxes. `corral.aio` has the same for asyncio.

The public API is the names here and the modules aio, policy and records.
"""

from subprocess import DEVNULL, PIPE, STDOUT

from . import policy, records
from ._audience import Question
from ._audit import AuditFilter
from ._blocking import (
    Client,
    Execution,
    OwnTerminal,
    Reader,
    Session,
    Subscription,
    Terminal,
    Transaction,
    run,
)
from ._errors import (
    BusyError,
    CalledProcessError,
    ConflictError,
    ConnectionLost,
    CorralError,
    DamagedError,
    DeniedError,
    ExecError,
    ExpectError,
    FileError,
    NotLiveError,
    PolicyError,
    TimeoutExpired,
    UnenforceableError,
)
from ._files import OpenedFile
from ._run import CompletedProcess
from ._secret_value import SecretValue
from ._subscription import Event
from ._terminal_options import Key, Paste
from .policy import Policy
from .records import Result

__all__ = [
    "DEVNULL",
    "PIPE",
    "STDOUT",
    "AuditFilter",
    "BusyError",
    "CalledProcessError",
    "Client",
    "CompletedProcess",
    "ConflictError",
    "ConnectionLost",
    "CorralError",
    "DamagedError",
    "DeniedError",
    "Event",
    "ExecError",
    "Execution",
    "ExpectError",
    "FileError",
    "Key",
    "NotLiveError",
    "OpenedFile",
    "OwnTerminal",
    "Paste",
    "Policy",
    "PolicyError",
    "Question",
    "Reader",
    "Result",
    "SecretValue",
    "Session",
    "Subscription",
    "Terminal",
    "TimeoutExpired",
    "Transaction",
    "UnenforceableError",
    "policy",
    "records",
    "run",
]
