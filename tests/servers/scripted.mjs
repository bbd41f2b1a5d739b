// A stdio MCP server for the manners that neither the probe nor a real server shows.
// Usage: node scripted.mjs VERSION [quiet]. It speaks that one version of the protocol, and
// with `quiet` does not say so when it refuses another.
import { createInterface } from "node:readline";

const [version, quiet] = process.argv.slice(2);
const modern = version >= "2026";
const names = ["grow", "half_emoji", "latin1", "unterminated", "huge", "put_off", "flood", "pongs", "hello"];
const capabilities = { tools: { listChanged: true } };
const serverInfo = { name: "scripted", version: "1" };
let subscription;
let pongs = 0;

const line = (message) => JSON.stringify({ ...message, jsonrpc: "2.0" }) + "\n";
const send = (message) => process.stdout.write(line(message));
const text = (text) => ({ content: [{ type: "text", text }] });
const subscribed = () => ({ "io.modelcontextprotocol/subscriptionId": subscription });

function call(id, { name, requestState, _meta }) {
  switch (name) {
    case "grow":
      names.push("grown");
      if (!modern) send({ method: "notifications/tools/list_changed" });
      else if (subscription !== undefined)
        send({ method: "notifications/tools/list_changed", params: { _meta: subscribed() } });
      return text("grew");
    case "half_emoji":
      return text("cut 😀".slice(0, -1));
    case "latin1":
      return void process.stdout.write(line({ id, result: text("café") }), "latin1");
    case "unterminated":
      process.stdout.write("working... ");
      return text("worked");
    case "huge":
      return text("x".repeat(17 << 20));
    case "pongs":
      return text(`${pongs}`);
    case "put_off":
      return requestState ? text(requestState) : { resultType: "input_required", requestState: "later" };
    case "flood":
      // Nothing is read meanwhile, so the replies to the pings cannot be delivered.
      process.stdout._handle.setBlocking(true);
      for (let n = 0; n < 30000; n++) {
        send({ id: `ping ${n}`, method: "ping" });
        send({ method: "notifications/progress", params: { progressToken: _meta.progressToken, progress: n } });
      }
      return text("flooded");
    default:
      return text(`${name} in ${version}`);
  }
}

function answer({ id, method, params }) {
  if (method === "initialize") {
    if (!modern && params.protocolVersion === version)
      return { protocolVersion: version, capabilities, serverInfo, instructions: "Be brief." };
    const data = quiet ? undefined : { supported: [version], requested: params.protocolVersion };
    return void send({ id, error: { code: -32602, message: "Unsupported protocol version", data } });
  }
  if (method === "server/discover") {
    if (!modern) process.exit(1);
    const cache = { ttlMs: 0, cacheScope: "private" };
    return { supportedVersions: [version], capabilities, serverInfo, instructions: "Be brief.", ...cache };
  }
  if (method === "subscriptions/listen") {
    subscription = id;
    const accepted = { _meta: subscribed(), notifications: params.notifications };
    return void send({ method: "notifications/subscriptions/acknowledged", params: accepted });
  }
  if (method === "tools/call") return call(id, params);
  // No schemas, and a cursor that never ends.
  return { tools: names.map((name) => ({ name, annotations: { readOnlyHint: true } })), nextCursor: "again" };
}

for await (const received of createInterface({ input: process.stdin })) {
  const request = JSON.parse(received);
  if (!request.method) pongs++;
  const result = request.method && "id" in request && answer(request);
  if (result) send({ result: modern ? { resultType: "complete", ...result } : result, id: request.id });
}
