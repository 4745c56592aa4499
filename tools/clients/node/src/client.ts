// The whole protocol, over a connection that the host opens and closes itself.
import { auditRecords, queryAudit, verifyAudit } from "./audit.js";
import type { AuditQuery, VerifyOptions } from "./audit.js";
import { COMMAND_KEYS, hostContext, makeOrder } from "./command.js";
import type { RunOptions } from "./command.js";
import { Connection } from "./connection.js";
import { HostData } from "./data.js";
import { Detector } from "./detection.js";
import { abortError, failure, misuse } from "./errors.js";
import type { CorralError } from "./errors.js";
import { Execution } from "./execution.js";
import { MonitorSchema } from "./generated/corral/audit_pb.js";
import { StatusSchema } from "./generated/corral/protocol_pb.js";
import { ProbeSchema } from "./generated/corral/records_pb.js";
import type {
  AuditPage, AuditRecord, AuditVerdict, Decision, FileOp, Monitor, Policy, Probe, Rules, Status,
  TerminalInfo, Threats, Welcome,
} from "./generated/json.js";
import { readPolicy, toJsonForm } from "./json-form.js";
import { findCorral } from "./locate.js";
import { checkOptions, flag, positiveCount, readTexts } from "./options.js";
import type { Abortable, Keys } from "./options.js";
import { OwnTerminal } from "./own-terminal.js";
import type { TerminalOptions } from "./own-terminal.js";
import {
  changeRules, decide, decideCommand, decideNetwork, getRules, QUERY_KEYS,
} from "./rules.js";
import type { CommandLine, NetworkQuery, RuleChange } from "./rules.js";
import { Vault } from "./secrets.js";
import { Session } from "./session.js";
import type { SessionOptions } from "./session.js";
import { Store } from "./store.js";
import { Subscription } from "./subscription.js";
import type { SubscribeOptions } from "./subscription.js";
import { Terminal } from "./terminal.js";
import { aboutThreats, loadThreatText } from "./threats.js";
import { overCommand, overOwnServer, overSocket } from "./transport.js";

/** Give at most one of `executable`, `command` and `socket`. */
export interface ConnectOptions extends Abortable {
  /** The absolute path of `corral`. The default is CORRAL_EXECUTABLE, and then a search of PATH. */
  executable?: string;
  /** A command that ends in `corral serve --stdio`, through ssh or kubectl exec for example. */
  command?: readonly string[];
  /** Where `corral serve --socket` listens. */
  socket?: string;
  /** Capabilities without which the handshake fails. */
  require?: readonly string[];
  /** How many terminals it may have at once, up to 256. The default is 8. */
  maxTerminals?: number;
}

export interface ProbeOptions extends Abortable {
  /** The server keeps an answer for five minutes. This asks for a new one. */
  refresh?: boolean;
}

export interface DecideOptions extends Abortable {
  policy?: Policy;
}

export interface DecideCommandOptions extends DecideOptions {
  /** It is to run with no sandbox, where git is never read-only. */
  unconfined?: boolean;
}

const KEYS: Keys<ConnectOptions> = {
  executable: true, command: true, socket: true, require: true, maxTerminals: true, signal: true,
};

function openTransport({ executable, command, socket }: ConnectOptions) {
  if ([executable, command, socket].filter((way) => way !== undefined).length > 1) {
    throw misuse("there is more than one way to the server", "give executable, command or socket");
  }
  if (socket !== undefined) {
    // Node would take an empty path as a wish for TCP.
    if (typeof socket === "string" && socket) return overSocket(socket);
    throw misuse("socket is not a path", "give the path of `corral serve --socket`");
  }
  if (command === undefined) return overOwnServer(findCorral(executable));
  if (Array.isArray(command) && command[0]) return overCommand(command[0], command.slice(1));
  throw misuse("command is not a list of words", 'write ["corral", "serve", "--stdio"]');
}

/** Without `command` or `socket`, it starts a server of its own. */
export async function connect(options: ConnectOptions = {}): Promise<Client> {
  checkOptions(options, KEYS);
  if (options.signal?.aborted) throw abortError(options.signal);

  const maxTerminals = positiveCount("maxTerminals", options.maxTerminals);
  const transport = await openTransport(options);
  return new Client(await Connection.open(transport, { ...options, maxTerminals }));
}

/** Like a socket, it keeps the process alive until it is closed. */
export class Client extends Store {
  /** The server's version, capabilities, quotas and identity. */
  readonly welcome: Welcome;
  /** Resolves when the connection is gone, with the reason unless the host asked for that. */
  readonly closed: Promise<CorralError | undefined>;
  readonly data: HostData;
  readonly vault: Vault;
  readonly detector: Detector;

  /** @internal */
  readonly connection: Connection;

  /** @internal */
  constructor(connection: Connection) {
    super(connection);
    this.welcome = connection.welcome;
    this.closed = connection.closed;
    this.data = new HostData(connection);
    this.vault = new Vault(connection);
    this.detector = new Detector(connection);
    this.connection = connection;
  }

  /** Builds a sandbox for this one command, and resolves when the target is held at the gate. */
  prepare(argv: readonly (string | Uint8Array)[], options: RunOptions = {}) {
    return this.#launch(argv, options, false);
  }

  /** Prepares and commits in one round trip. */
  start(argv: readonly (string | Uint8Array)[], options: RunOptions = {}) {
    return this.#launch(argv, options, true);
  }

  /** Resolves when the target is held at the gate. Commit it through its `execution`. */
  prepareTerminal(argv: readonly (string | Uint8Array)[], options: TerminalOptions = {}) {
    return OwnTerminal.launch(this.connection, argv, options, { commit: false });
  }

  /** Resolves when the target is running on a terminal. */
  startTerminal(argv: readonly (string | Uint8Array)[], options: TerminalOptions = {}) {
    return OwnTerminal.launch(this.connection, argv, options, { commit: true });
  }

  /** This client's terminals, and the shared ones of others. */
  async terminals(options: Abortable = {}): Promise<TerminalInfo[]> {
    return (await this.status(options)).terminals;
  }

  /** Finds one of those. */
  async attachTerminal(id: string, options: Abortable = {}): Promise<Terminal> {
    if ((await this.terminals(options)).some((terminal) => terminal.id === id)) {
      return new Terminal(this.connection, id, this.connection.terminals.get(id));
    }
    throw failure("not_found", "ENOENT", `there is no terminal "${id}"`, "terminals() lists them");
  }

  openSession(options: SessionOptions = {}): Promise<Session> {
    return Session.open(this.connection, options);
  }

  /** Finds a session that is open already, such as a detached one of another connection. */
  async attachSession(id: string, options: Abortable = {}): Promise<Session> {
    const info = (await this.status(options)).sessions.find((session) => session.id === id);

    if (info) return new Session(this.connection, info);
    throw failure("not_found", "ENOENT", `there is no session "${id}"`, "status() lists them");
  }

  /** The server's own rules, which are added to every policy. */
  rules(options: Abortable = {}): Promise<Rules> {
    return getRules(this.connection, {}, options);
  }

  /** It takes full effect or none. Every sandbox must have that kind of rule in `live`. */
  changeRules(change: RuleChange): Promise<Rules> {
    return changeRules(this.connection, {}, change);
  }

  /** What a new sandbox with this policy would say to an operation. */
  async decide(op: FileOp, path: string, options: DecideOptions = {}): Promise<Decision> {
    checkOptions(options, { policy: true, signal: true });
    return decide(this.connection, this.#judge(options), op, path, options.signal);
  }

  /** The same for a name or an address. No name is looked up. */
  async decideNetwork(query: NetworkQuery & DecideOptions): Promise<Decision> {
    checkOptions(query, { ...QUERY_KEYS, policy: true });
    return decideNetwork(this.connection, this.#judge(query), query);
  }

  /** The same for a list of words, or for a string as `sh -c` would read it. */
  async decideCommand(command: CommandLine, options: DecideCommandOptions = {}): Promise<Decision> {
    checkOptions(options, { policy: true, unconfined: true, signal: true });
    return decideCommand(this.connection, this.#judge(options), command, options);
  }

  /** While it is set, every sandbox denies the hosts that no rule names, and never asks. */
  async setStrictNetwork(strict: boolean, options: Abortable = {}): Promise<void> {
    checkOptions(options, { signal: true });
    // A forgotten argument must not lift the restriction.
    if (strict === undefined) throw misuse("strict is missing", "give true or false");
    const value = { strict: flag("strict", strict) };
    return this.connection.ask({ case: "setStrictNetwork", value }, options.signal);
  }

  /** The size of the server's threat list, and the part of each name that is on it, or "". */
  async threats(names: readonly string[] = [], options: Abortable = {}): Promise<Threats> {
    const value = { names: readTexts("names", names) };
    return aboutThreats(this.connection, { case: "getThreats", value }, options);
  }

  /** Replaces that list with files on the server's machine. The paths are absolute. */
  async loadThreats(paths: readonly string[], options: Abortable = {}): Promise<Threats> {
    const value = { paths: readTexts("paths", paths) };
    return aboutThreats(this.connection, { case: "loadThreats", value }, options);
  }

  /** Replaces it with the text of such a file, which is sent in pieces. */
  loadThreatText(text: string | Uint8Array, options: Abortable = {}): Promise<Threats> {
    return loadThreatText(this.connection, text, options);
  }

  async clearThreats(options: Abortable = {}): Promise<Threats> {
    return aboutThreats(this.connection, { case: "clearThreats", value: {} }, options);
  }

  /** One page, oldest first. While it has `more`, ask again with its `next` as `after`. */
  queryAudit(query: AuditQuery = {}): Promise<AuditPage> {
    return queryAudit(this.connection, query);
  }

  /** Every match. It holds one page at a time. */
  auditRecords(query: AuditQuery = {}): AsyncGenerator<AuditRecord, void> {
    return auditRecords(this.connection, query);
  }

  /** Resolves even if the log is damaged: see `intact`. */
  verifyAudit(options: VerifyOptions = {}): Promise<AuditVerdict> {
    return verifyAudit(this.connection, options);
  }

  /** Every sandbox of the server, with its usage. */
  async monitor(options: Abortable = {}): Promise<Monitor> {
    checkOptions(options, { signal: true });
    return this.connection.call({ case: "getMonitor", value: {} }, {
      answer: "monitor",
      accept: (monitor) => toJsonForm<Monitor>(MonitorSchema, monitor),
      signal: options.signal,
    });
  }

  /** Resolves once it is in force. A client has one at a time. */
  subscribe(options: SubscribeOptions): Promise<Subscription> {
    return Subscription.open(this.connection, options);
  }

  /** What `corral doctor` reports. */
  async probe(options: ProbeOptions = {}): Promise<Probe> {
    checkOptions(options, { refresh: true, signal: true });
    const value = { refresh: flag("refresh", options.refresh) };
    return this.connection.call({ case: "getProbe", value }, {
      answer: "probe",
      accept: (probe) => toJsonForm<Probe>(ProbeSchema, probe),
      signal: options.signal,
    });
  }

  async status(options: Abortable = {}): Promise<Status> {
    checkOptions(options, { signal: true });
    return this.connection.call({ case: "getStatus", value: {} }, {
      answer: "status",
      accept: (status) => toJsonForm<Status>(StatusSchema, status),
      signal: options.signal,
    });
  }

  /** Stops the server, and resolves when all its sandboxes are gone, whoever opened them. */
  async shutdown(options: Abortable = {}): Promise<void> {
    checkOptions(options, { signal: true });
    await this.connection.shutDown(options.signal);
  }

  /** Disconnects, which ends all that this client started, apart from detached sessions. */
  close(): Promise<void> {
    return this.connection.close();
  }

  #judge({ policy }: DecideOptions) {
    const context = this.connection.isLocal ? hostContext() : undefined;
    return { policy: readPolicy(policy), context };
  }

  async #launch(
    argv: readonly (string | Uint8Array)[],
    options: RunOptions,
    commit: boolean,
  ): Promise<Execution> {
    checkOptions(options, { ...COMMAND_KEYS, policy: true });
    const order = makeOrder(argv, options, { commit, isLocal: this.connection.isLocal });
    return Execution.prepare(this.connection, order, options.signal);
  }
}
