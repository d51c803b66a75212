// A game on Agones's SDK for Node.js, which a test drives over HTTP at the port in its first argument.
// POST /NAME calls that method of the SDK, such as beta.getListValues, with the body as its arguments.
const http = require("node:http");
const AgonesSDK = require("@google-cloud/agones-sdk");
const WebSocket = require("ws");

const sdk = new AgonesSDK();
const seen = { watch: [], socket: [], errors: [] };

const own = {
  seen: () => seen,
  // As Unreal does, with a subprotocol and an origin without a scheme.
  openSocket: () => {
    const socket = new WebSocket(`ws://localhost:${process.env.AGONES_SDK_HTTP_PORT}/watch/gameserver`, "ws", { origin: "127.0.0.1" });
    socket.on("open", () => socket.send("{}"));
    socket.on("message", (text) => seen.socket.push(JSON.parse(text).result.status.state));
    socket.on("error", (error) => seen.errors.push(String(error)));
  },
};

async function call(name, args) {
  const [part, method] = name.split(".");
  if (own[part]) return own[part]();
  return method ? sdk[part][method](...args) : sdk[part](...args);
}

async function main() {
  await sdk.connect();
  const note = (error) => seen.errors.push(String(error));
  sdk.watchGameServer((server) => seen.watch.push(server), note);
  setInterval(() => sdk.health(note), 200);
  http.createServer(async (request, response) => {
    let body = "";
    for await (const chunk of request) body += chunk;
    const answer = await call(request.url.slice(1), JSON.parse(body)).catch((error) => `code ${error.code}`);
    // Node.js closes an idle connection after 5 s, perhaps just as the test sends on it.
    response.setHeader("Connection", "close");
    response.end(JSON.stringify(answer ?? {}));
  }).listen(process.argv[2], "127.0.0.1");
}

main();
