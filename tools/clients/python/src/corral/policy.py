# Written by tools/clients/python/generate from proto/corral. Do not edit.
"""The JSON form of a policy and of other rules, for type checkers. See proto/."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, TypedDict

Boundary = Literal[
    "filesystem",
    "network",
    "process_tree",
    "capabilities",
    "no_new_privs",
    "nested_namespaces",
    "seccomp",
    "landlock",
    "host_sockets",
    "memory_limit",
    "pids_limit",
    "cpu_limit",
]
RuleKind = Literal[
    "files",
    "network",
    "commands",
    "secrets",
]
Action = Literal[
    "allow",
    "ask",
    "deny",
]
FileOp = Literal[
    "read",
    "write",
    "delete",
    "rename",
]
Modifier = Literal[
    "backup",
    "recycle",
    "create_only",
]
NetworkOp = Literal[
    "resolve",
    "connect",
    "sendto",
]


class FileRule(TypedDict, total=False):
    path: str
    action: Action
    ops: Sequence[FileOp]
    modifiers: Sequence[Modifier]
    optional: bool
    literal: bool


class HttpRule(TypedDict, total=False):
    methods: Sequence[str]
    path: str
    action: Action


class NetworkRule(TypedDict, total=False):
    host: str
    ports: Sequence[int]
    action: Action
    ops: Sequence[NetworkOp]
    http: Sequence[HttpRule]
    intercept: bool


class Publication(TypedDict, total=False):
    port: int
    host_port: int


class NetworkPolicy(TypedDict, total=False):
    unlisted: Action
    rules: Sequence[NetworkRule]
    publish: Sequence[Publication]
    sockets: Sequence[str]
    threat_lists: Sequence[str]
    authority: bool
    forbid_binding: bool
    forbid_sockets: bool
    shared: bool


class CommandRule(TypedDict, total=False):
    prefix: Sequence[str]
    action: Action
    reason: str


class CommandPolicy(TypedDict, total=False):
    forbidden: Sequence[str]
    rules: Sequence[CommandRule]


class Limits(TypedDict, total=False):
    memory_bytes: int
    pids: int
    cpus: float
    cpu_time_ms: int
    private_bytes: int
    output_bytes: int


class BackupPolicy(TypedDict, total=False):
    workspace: bool
    max_file_bytes: int
    max_commit_bytes: int
    exclude: Sequence[str]


class SecretUse(TypedDict, total=False):
    name: str
    variable: str
    hosts: Sequence[str]
    ask: bool


class SecretFile(TypedDict, total=False):
    path: str
    hosts: Sequence[str]
    optional: bool


class SecretPolicy(TypedDict, total=False):
    use: Sequence[SecretUse]
    files: Sequence[SecretFile]
    detect: bool


class Policy(TypedDict, total=False):
    profile: str
    workspace: str
    require: Sequence[Boundary]
    live: Sequence[RuleKind]
    files: Sequence[FileRule]
    env: Sequence[str]
    network: NetworkPolicy
    commands: CommandPolicy
    limits: Limits
    keep_ready: bool
    auto_grant: bool
    ask_timeout_ms: int
    unlisted_files: Action
    backup: BackupPolicy
    no_audit: bool
    secrets: SecretPolicy
    allow_git_commit: bool
    devices: Sequence[str]
    allow_userns: bool
    no_proc: bool
    presets: Sequence[str]


class Coverage(TypedDict, total=False):
    exclude: Sequence[str]
    max_bytes: int
    max_file_bytes: int


class DetectionRule(TypedDict, total=False):
    kind: str
    pattern: str
    keywords: Sequence[str]
    min_entropy: int
    built_in: bool
