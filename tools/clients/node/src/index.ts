// The public API. Whatever is exported here stays, so classes are exported as types only: how they
// are constructed can then change.
export type {
  DecisionHandler, Handlers, ProgressHandler, Progressive, QuestionHandler,
} from "./audience.js";
export type { AuditQuery, VerifyOptions } from "./audit.js";
export { spawn } from "./child.js";
export type { ChildProcess, PipedChildProcess } from "./child.js";
export type { SpawnOptions, Stdio } from "./child-options.js";
export { connect } from "./client.js";
export type {
  Client, ConnectOptions, DecideCommandOptions, DecideOptions, ProbeOptions,
} from "./client.js";
export type {
  ChangeOptions, CommandOptions, Provenance, RunOptions, SessionRunOptions,
} from "./command.js";
export type { HostData, ListDataOptions } from "./data.js";
export type { DetectionChange, Detector } from "./detection.js";
export type { Diff, DiffOptions, PageOptions } from "./diff.js";
export { CorralError } from "./errors.js";
export type { ErrorKind } from "./errors.js";
export { exec, execFile } from "./exec.js";
export type { ExecCallback, ExecError, ExecOptions, ExecOutput, ExecPromise } from "./exec.js";
export type { Execution, KillOptions } from "./execution.js";
export type { Abortable } from "./options.js";
export type { OwnTerminal, SessionTerminalOptions, TerminalOptions } from "./own-terminal.js";
export type { CommandLine, NetworkQuery, RuleChange } from "./rules.js";
export type { CommitOptions, RemoveOptions, RenameOptions, Sandbox } from "./sandbox.js";
export type {
  ClearAnswersOptions, Secrets, SecretUpdate, SecretValue, SessionSecrets, Vault, VaultKey,
} from "./secrets.js";
export type { Session, SessionOptions } from "./session.js";
export type {
  BackupSelection, BeginOptions, PruneOptions, RestoreBackupOptions, Selection, Store,
} from "./store.js";
export type { SubscribeOptions, Subscription, SubscriptionEvent } from "./subscription.js";
export { spawnSync } from "./sync.js";
export type { SpawnSyncOptions, SpawnSyncReturns } from "./sync.js";
export type { HangUpOptions, Screen, Sent, Terminal } from "./terminal.js";
export type { CaptureOptions, Keystroke, Region, WaitOptions } from "./terminal-requests.js";
export type { EndOptions, RestoreOptions, Transaction, TransactionInfo } from "./transaction.js";
export type {
  Attribution, AuditFilter, AuditKind, AuditPage, AuditRecord, AuditVerdict, BackupCommit,
  BackupList, BackupRestore, Cell, Change, Colour, CommandPolicy, CommandRule, Consent, Coverage,
  Cursor, DataKeys, Decision, Detection, DetectionRule, Disclosure, Evidence, ExecutionRecord,
  FileOp, FileOutcome, FileRule, HttpRule, Limit, Limits, Monitor, NetworkOp, NetworkPolicy,
  NetworkRule, Observed, Outcome, Policy, Probe, Progress, Protection, Pruned, Question, Recovered,
  Result, Rules, SandboxUsage, Secret, SecretAnswer, SecretFile, SecretList, SecretPolicy,
  SecretScan, SecretUse, SessionInfo, Sighting, Status, TerminalInfo, Threats, TransactionList,
  Verdict, WaitEnd, Welcome,
} from "./generated/json.js";
