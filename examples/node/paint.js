// Paints into the current folder. It needs a running daemon: `paintonce status` starts one.
import { connect, PaintonceError } from "./client.js";

// The daemon's texts can quote a prompt or a vendor, whose control characters must not reach the terminal.
const say = (text) => console.error(text.replace(/\p{Cc}/gu, " "));

function report(error) {
  if (!(error instanceof PaintonceError)) throw error;
  say(`${error.code}: ${error.message}`);
  if (error.nextStep) say(error.nextStep);
}

async function paint(client, key, prompt, model) {
  const queued = client.call("painting.paint", { key, prompt, model, out: `${process.cwd()}/` });
  // Listen before the answer, so that an early Ctrl-C leaves no job behind. A submit that has left
  // is heard out, so only the subscription can tell how a cancelled job ends.
  process.on("SIGINT", () => queued.then(({ id }) => client.call("job.cancel", { ids: [id] })).catch(report));

  let job = await queued;
  let shown;
  await client.subscribe({ ids: [job.id] }, (latest) => {
    job = latest;
    const line = [job.state, job.progress?.detail].filter(Boolean).join(" ");
    if (line !== shown) say(line); // An event may change only fields that the line leaves out.
    shown = line;
  });
  if (job.state !== "completed") throw new PaintonceError({ ...job.error, billed: job.billed });
  for (const file of job.files ?? []) console.log(file.path);
}

const [key, prompt, model] = process.argv.slice(2);
if (prompt === undefined) {
  say("usage: node paint.js KEY PROMPT [MODEL]");
  process.exit(2);
}
let client;
try {
  client = await connect();
  await paint(client, key, prompt, model);
} catch (error) {
  report(error);
  process.exitCode = 1;
} finally {
  client?.close();
}
