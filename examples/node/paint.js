// Paints, shows progress and prints the picture's path. Ctrl-C cancels.
//
//   npm install
//   node paint.js KEY "a red fox" [PROVIDER/MODEL]
//
// Run again with the same KEY, it joins the same job and pays nothing more.

import { Connection } from "./client.js";

const [key, prompt, model = "sketch"] = process.argv.slice(2);
if (!prompt) {
  console.error("Usage: node paint.js KEY PROMPT [PROVIDER/MODEL]");
  process.exit(2);
}

let daemon;
try {
  daemon = await Connection.open("node-example");
  let job = await daemon.call("painting.paint", { prompt, model, key, out: `${process.cwd()}/` });
  const select = { ids: [job.id] };
  process.once("SIGINT", () => daemon.call("job.cancel", select).catch(() => {}));

  await daemon.call("job.subscribe", { select }, (event) => {
    for (job of event.jobs) {
      const { percent, detail } = job.progress ?? {};
      const parts = [job.state, percent != null && `${Math.round(percent)}%`, detail, job.paused?.message];
      console.error(job.id, ...parts.filter(Boolean));
    }
  });

  for (const file of job.files ?? []) console.log(file.path);
  if (job.error) throw new Error(`${job.error.code} (billed: ${job.billed}): ${job.error.message}`);
} catch (error) {
  console.error(error.message);
  process.exitCode = 1;
} finally {
  daemon?.close();
}
