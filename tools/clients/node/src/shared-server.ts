// The server behind the one-shot functions. It starts on first use, and again after it has died.
import { Connection } from "./connection.js";
import { chosenCorral, findCorral } from "./locate.js";
import { overOwnServer } from "./transport.js";

/** By the program that was chosen, or by undefined for the one on PATH. */
const servers = new Map<string | undefined, Promise<Connection>>();

async function start(corral: string): Promise<Connection> {
  const connection = await Connection.open(await overOwnServer(corral));

  connection.releaseWhenIdle();
  return connection;
}

export async function sharedServer(executable?: string, workspace?: string): Promise<Connection> {
  const key = chosenCorral(executable);
  let server = servers.get(key);

  if (!server) {
    const forget = () => servers.delete(key);

    server = start(findCorral(key, workspace));
    servers.set(key, server);
    server.then((connection) => connection.closed.then(forget), forget);
  }
  return server;
}
