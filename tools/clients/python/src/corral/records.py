# Written by tools/clients/python/generate from proto/corral. Do not edit.
"""What Corral reports. The schemas in proto/ describe each field."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from . import policy as policy_types
from ._record import Record

Outcome = Literal[
    "exited",
    "signaled",
    "timed_out",
    "limit_exceeded",
    "refused",
    "exec_failed",
    "setup_failed",
]
Verdict = Literal[
    "enforced",
    "best_effort",
    "off",
]
ErrorKind = Literal[
    "usage",
    "policy",
    "unsupported",
    "system",
    "unproven",
    "timeout",
    "limit",
    "exec",
    "cancelled",
    "protocol",
    "state",
    "not_found",
    "mismatch",
    "not_live",
    "unenforceable",
    "conflict",
    "busy",
    "damaged",
    "denied",
]
NoticeKind = Literal[
    "protected_name_created",
    "moved_aside",
    "protected_again",
    "secret_unusable",
    "no_device",
    "userns_needed",
    "packages_withheld",
]
Decider = Literal[
    "rule",
    "host",
    "grant",
    "auto_grant",
    "timeout",
    "rate_limit",
    "nobody",
    "modifier",
]
Effect = Literal[
    "opened_existing",
    "created",
    "overwritten",
    "changed",
    "deleted",
    "recycled",
    "renamed",
    "target_absent",
]
ChangeKind = Literal[
    "added",
    "modified",
    "deleted",
]
Limit = Literal[
    "memory",
    "pids",
    "cpu_time",
    "private_size",
    "output",
]
CheckStatus = Literal[
    "ok",
    "warning",
    "failed",
    "not_checked",
]
Liveness = Literal[
    "current",
    "alive",
    "dead",
    "unverified",
]
Consent = Literal[
    "no",
    "once",
    "session",
    "stand_ins",
]
FileFailure = Literal[
    "already_exists",
    "not_found",
    "access_denied",
    "delivery_failed",
    "unsupported",
    "open_failed",
]
TransactionMode = Literal[
    "keep",
    "rollback_on_failure",
    "dry_run",
]
TransactionState = Literal[
    "beginning",
    "open",
    "accepting",
    "accepted",
    "rolling_back",
    "rolled_back",
    "restoring",
    "restored",
    "undoing",
]
ExecutionStatus = Literal[
    "running",
    "finished",
    "interrupted",
]
RecoveryAction = Literal[
    "finished",
    "rolled_back",
    "dropped",
    "left_alone",
    "failed",
]
BackupMaker = Literal[
    "execution",
    "host",
    "restore",
]
RestoreStatus = Literal[
    "restored",
    "removed",
    "unchanged",
    "not_in_commit",
    "failed",
]
WaitEnd = Literal[
    "quiet",
    "matched",
    "exited",
    "timed_out",
]
AuditKind = Literal[
    "start",
    "end",
    "refusal",
    "decisions",
    "rotation",
]
Protection = Literal[
    "key_file",
    "passphrase",
    "host_key",
]
Disclosure = Literal[
    "allow",
    "deny",
    "stand_ins",
]


@dataclass(frozen=True)
class Finding(Record):
    boundary: policy_types.Boundary | None
    text: str


@dataclass(frozen=True)
class Evidence(Record):
    filesystem: Verdict | None
    network: Verdict | None
    process_tree: Verdict | None
    capabilities: Verdict | None
    no_new_privs: Verdict | None
    nested_namespaces: Verdict | None
    seccomp: Verdict | None
    landlock: Verdict | None
    host_sockets: Verdict | None
    memory_limit: Verdict | None
    pids_limit: Verdict | None
    cpu_limit: Verdict | None
    landlock_abi: int
    observations: tuple[Finding, ...]
    caveats: tuple[Finding, ...]


@dataclass(frozen=True)
class Usage(Record):
    wall_us: int
    cpu_us: int
    peak_memory_bytes: int


@dataclass(frozen=True)
class Error(Record):
    kind: ErrorKind | None
    message: str
    remedy: str
    errnum: int
    step: str


@dataclass(frozen=True)
class Notice(Record):
    kind: NoticeKind | None
    path: str
    message: str


@dataclass(frozen=True)
class Decision(Record):
    action: policy_types.Action | None
    domain: str
    op: str
    target: str
    rule: str
    origin: str
    reason: str
    remedy: str
    time_us: int
    pid: int
    program: str
    decided_by: Decider | None
    effect: Effect | None
    errnum: int
    destination: str
    dangers: tuple[str, ...]
    opaque: bool
    read_only: bool
    not_read_only: str


@dataclass(frozen=True)
class Version(Record):
    type: str
    mode: int
    size: int
    digest: str


@dataclass(frozen=True)
class Change(Record):
    path: str
    kind: ChangeKind | None
    before: Version | None
    after: Version | None
    path_base64: str


@dataclass(frozen=True)
class Attribution(Record):
    uncertain: bool
    overlapped: tuple[str, ...]
    left_running: bool


@dataclass(frozen=True)
class Result(Record):
    id: str
    outcome: Outcome | None
    exit_code: int
    signal: int
    profile: str
    profile_version: int
    policy_digest: str
    evidence: Evidence | None
    usage: Usage | None
    error: Error | None
    notices: tuple[Notice, ...]
    session: str
    policy: policy_types.Policy | None
    output_truncated: bool
    denials: tuple[Decision, ...]
    decisions: tuple[Decision, ...]
    decisions_omitted: int
    changes: tuple[Change, ...]
    changes_omitted: int
    attribution: Attribution | None
    transactions: tuple[str, ...]
    rolled_back: bool
    dangers: tuple[str, ...]
    limit: Limit | None


@dataclass(frozen=True)
class Check(Record):
    name: str
    status: CheckStatus | None
    detail: str
    remedy: str


@dataclass(frozen=True)
class Probe(Record):
    ok: bool
    checks: tuple[Check, ...]
    evidence: Evidence | None


@dataclass(frozen=True)
class Owner(Record):
    pid: int
    start_time: int
    boot_id: str
    instance_id: str
    pid_namespace: int
    host_name: str
    machine_id: str
    time_namespace: int


@dataclass(frozen=True)
class SessionInfo(Record):
    id: str
    workspace: str
    profile: str
    policy_digest: str
    executions: int
    idle_timeout_ms: int
    owner: Owner | None
    liveness: Liveness | None
    evidence: Evidence | None
    policy: policy_types.Policy | None
    output_limit_bytes: int


@dataclass(frozen=True)
class TerminalSize(Record):
    rows: int
    columns: int


@dataclass(frozen=True)
class TerminalInfo(Record):
    id: str
    size: TerminalSize | None
    running: bool
    outcome: Outcome | None
    exit_code: int
    signal: int
    program: str
    session: str


@dataclass(frozen=True)
class Status(Record):
    sessions: tuple[SessionInfo, ...]
    executions: int
    ready_sandboxes: int
    terminals: tuple[TerminalInfo, ...]


@dataclass(frozen=True)
class Quotas(Record):
    frame_bytes: int
    sessions: int
    executions: int
    requests: int
    output_window_bytes: int
    input_bytes: int
    results: int
    result_bytes: int
    workers: int
    terminals: int
    data_queue_bytes: int
    data_key_bytes: int
    data_value_bytes: int
    data_space_keys: int
    data_space_bytes: int
    data_spaces: int
    data_bytes: int


@dataclass(frozen=True)
class Welcome(Record):
    version: int
    server_version: str
    capabilities: tuple[str, ...]
    quotas: Quotas | None
    server: Owner | None


@dataclass(frozen=True)
class NetworkGrant(Record):
    op: policy_types.NetworkOp | None
    scope: str


@dataclass(frozen=True)
class Rules(Record):
    files: tuple[policy_types.FileRule, ...]
    revision: int
    effective: policy_types.Policy | None
    policy_digest: str
    grants: tuple[policy_types.FileRule, ...]
    network: tuple[policy_types.NetworkRule, ...]
    network_grants: tuple[NetworkGrant, ...]
    strict_network: bool
    commands: tuple[policy_types.CommandRule, ...]
    command_grants: tuple[policy_types.CommandRule, ...]


@dataclass(frozen=True)
class Question(Record):
    id: int
    domain: str
    op: str
    target: str
    scope: str
    rule: str
    pid: int
    program: str
    lasts: bool
    timeout_ms: int
    origin: str
    reason: str
    secret_kinds: tuple[str, ...]


@dataclass(frozen=True)
class Scope(Record):
    session: str
    execution: int


@dataclass(frozen=True)
class Decided(Record):
    scope: Scope | None
    decision: Decision | None
    skipped: int


@dataclass(frozen=True)
class FileOutcome(Record):
    decision: Decision | None
    effect: Effect | None
    failure: FileFailure | None
    errnum: int


@dataclass(frozen=True)
class Checkpoint(Record):
    digest: str
    time_us: int
    files: int
    bytes: int
    outline: bool


@dataclass(frozen=True)
class ExecutionRecord(Record):
    id: str
    status: ExecutionStatus | None
    program: str
    session: str
    supervisor: Owner | None
    outcome: Outcome | None
    exit_code: int
    before: Checkpoint | None
    after: Checkpoint | None
    attribution: Attribution | None
    workspace: str
    transaction: str
    init: Owner | None
    start_us: int


@dataclass(frozen=True)
class Transaction(Record):
    id: str
    workspace: str
    state: TransactionState | None
    label: str
    coverage: policy_types.Coverage | None
    owner: Owner | None
    liveness: Liveness | None
    before: Checkpoint | None
    after: Checkpoint | None
    replaced: Checkpoint | None
    left: Checkpoint | None
    saved_in: tuple[str, ...]
    executions: tuple[ExecutionRecord, ...]


@dataclass(frozen=True)
class TransactionList(Record):
    transactions: tuple[Transaction, ...]
    unreadable: tuple[Error, ...]


@dataclass(frozen=True)
class Recovered(Record):
    transaction: Transaction | None
    action: RecoveryAction | None
    error: Error | None


@dataclass(frozen=True)
class Recovery(Record):
    transactions: tuple[Recovered, ...]


@dataclass(frozen=True)
class Diff(Record):
    changes: tuple[Change, ...]
    omitted: int
    patch: bytes
    execution: ExecutionRecord | None


@dataclass(frozen=True)
class ExecutionList(Record):
    executions: tuple[ExecutionRecord, ...]


@dataclass(frozen=True)
class Pruned(Record):
    dropped: tuple[str, ...]
    freed_bytes: int
    stored_bytes: int
    cap_bytes: int


@dataclass(frozen=True)
class Progress(Record):
    request: int
    phase: str
    files: int
    bytes: int


@dataclass(frozen=True)
class BackedUpFile(Record):
    path: str
    path_base64: str
    before: Version | None


@dataclass(frozen=True)
class BackupCommit(Record):
    id: str
    made_by: BackupMaker | None
    workspace: str
    session: str
    label: str
    time_us: int
    open: bool
    count: int
    bytes: int
    files: tuple[BackedUpFile, ...]
    omitted: int


@dataclass(frozen=True)
class BackupList(Record):
    commits: tuple[BackupCommit, ...]
    unreadable: tuple[Error, ...]


@dataclass(frozen=True)
class RestoredFile(Record):
    path: str
    path_base64: str
    status: RestoreStatus | None
    error: Error | None


@dataclass(frozen=True)
class BackupRestore(Record):
    files: tuple[RestoredFile, ...]
    omitted: int
    failures: int
    saved_in: str


@dataclass(frozen=True)
class Cursor(Record):
    row: int
    column: int
    visible: bool


@dataclass(frozen=True)
class Colour(Record):
    rgb: str
    index: int | None


@dataclass(frozen=True)
class Cell(Record):
    text: str
    width: int
    foreground: Colour | None
    background: Colour | None
    bold: bool
    italic: bool
    underline: bool
    blink: bool
    reverse: bool
    strike: bool


@dataclass(frozen=True)
class CellRow(Record):
    cells: tuple[Cell, ...]


@dataclass(frozen=True)
class Screen(Record):
    terminal: TerminalInfo | None
    revision: int
    lines: tuple[str, ...]
    cursor: Cursor | None
    title: str
    alternate_screen: bool
    cells: tuple[CellRow, ...]
    scrollback: tuple[str, ...]
    raw: bytes
    svg: str
    wait_end: WaitEnd | None
    match: str


@dataclass(frozen=True)
class Sent(Record):
    data: bytes
    revision: int


@dataclass(frozen=True)
class Threats(Record):
    count: int
    skipped: int
    listed: tuple[str, ...]


@dataclass(frozen=True)
class AuditRecord(Record):
    format_version: int
    sequence: int
    kind: AuditKind | None
    time_us: int
    id: str
    session: str
    origin: str
    scope: str
    command: tuple[str, ...]
    cwd: str
    workspace: str
    profile: str
    policy_digest: str
    evidence: Evidence | None
    dangerous: bool
    dangers: tuple[str, ...]
    traceparent: str
    span: str
    outcome: Outcome | None
    exit_code: int
    signal: int
    error: Error | None
    duration_us: int
    usage: Usage | None
    decisions: tuple[Decision, ...]
    decisions_omitted: int
    transactions: tuple[str, ...]
    rolled_back: bool
    changes: tuple[Change, ...]
    changes_omitted: int
    command_truncated: bool
    start_sequence: int
    supervisor: Owner | None
    first_sequence: int
    cap: int
    torn_bytes: int
    torn: str
    previous: str
    hash: str


@dataclass(frozen=True)
class AuditPage(Record):
    records: tuple[AuditRecord, ...]
    next: int
    more: bool


@dataclass(frozen=True)
class AuditVerdict(Record):
    intact: bool
    head: str
    records: int
    first_sequence: int
    problem: str
    torn_lines: int
    unfinished: int


@dataclass(frozen=True)
class Ending(Record):
    error: Error | None


@dataclass(frozen=True)
class Beginning(Record):
    program: str


@dataclass(frozen=True)
class Observed(Record):
    session: str
    execution: str
    session_opened: SessionInfo | None
    session_closed: Ending | None
    started: Beginning | None
    finished: Result | None
    asked: Question | None
    decided: Decision | None
    skipped: int


@dataclass(frozen=True)
class SandboxUsage(Record):
    session: str
    workspace: str
    executions: tuple[str, ...]
    age_us: int
    processes: int
    cpu_us: int
    memory_bytes: int
    partial: bool


@dataclass(frozen=True)
class Monitor(Record):
    time_us: int
    sandboxes: tuple[SandboxUsage, ...]
    omitted: int


@dataclass(frozen=True)
class DataKeys(Record):
    keys: tuple[str, ...]
    more: bool
    count: int
    bytes: int


@dataclass(frozen=True)
class Secret(Record):
    name: str
    hosts: tuple[str, ...]
    ask: bool
    stored: bool
    created_us: int
    updated_us: int


@dataclass(frozen=True)
class SecretList(Record):
    secrets: tuple[Secret, ...]
    protection: Protection | None


@dataclass(frozen=True)
class Detection(Record):
    rules: tuple[policy_types.DetectionRule, ...]
    enabled: bool
    revision: int


@dataclass(frozen=True)
class Sighting(Record):
    path: str
    line: int
    column: int
    kind: str
    name: str
    offset: int
    size: int


@dataclass(frozen=True)
class SecretScan(Record):
    findings: tuple[Sighting, ...]
    omitted: int
    files: int
    bytes: int
    skipped: tuple[str, ...]


@dataclass(frozen=True)
class SecretAnswer(Record):
    path: str
    disclosure: Disclosure | None
    kinds: tuple[str, ...]
    time_us: int


@dataclass(frozen=True)
class SecretAnswers(Record):
    answers: tuple[SecretAnswer, ...]
