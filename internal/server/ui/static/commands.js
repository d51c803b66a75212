// Commands to copy, aimed at the member that serves the page.
import { token } from "./client.js";
import { command, note } from "./dom.js";

const quoted = (word) => (/^[\w.:/-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);
const addr = `--addr ${quoted(location.protocol === "http:" ? location.host : location.origin)}`;

const apply = (manifest) => command(`echo '${manifest}' | portd apply ${addr} -f -`);

export const tokenHint = () => token.get() && note("Set PORTD_TOKEN first, to a token that may write.");

export const howToAllocate = () => [note("Get a port on the machine n1:", ""), command(`portd allocate ${addr} --node n1 --id demo --port game/udp`)];

export const howToRunSet = () => [
  note("Keep three game servers warm: create a set, and run an agent on each machine.", ""),
  apply("{kind: Set, name: demo, replicas: 3, template: {ports: [{name: game}]}}"),
  command(`portd agent ${addr} --address 127.0.0.1 --set demo -- ./your-server --port {game}`),
];

export const howToAddService = () => [note("Hold one port number on every node:", ""), apply("{kind: Service, name: voice, ports: [{protocol: UDP, port: 5004}]}")];

export const howToAddTeam = () => [note("Give a team its ranges and names:", ""), apply("{kind: Team, name: ci, ranges: [default], names: [ci-*]}")];
