// An app with a real Node client, whose retries are left as they come. Usage: app.js CLIENT ACTION
import { readFileSync } from "node:fs";
import { createOpenAI } from "@ai-sdk/openai";
import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import { generateImage } from "ai";
import OpenAI, { toFile } from "openai";

const { BASE_URL: baseURL, KEY: apiKey, MODEL: model } = process.env;
const [n, timeout] = [Number(process.env.COUNT), process.env.TIMEOUT * 1000];
const [client, action] = process.argv.slice(2);
const prompt = "a tin robot";

async function withOpenAI() {
  const { images } = new OpenAI({ baseURL, apiKey, timeout });
  const file = (name) => toFile(readFileSync(name), name, { type: "image/png" });
  const pictures = [];
  if (action === "stream") {
    for await (const event of await images.generate({ model, prompt, n, stream: true })) pictures.push(event);
  } else if (action === "edit") {
    const files = { image: await file("image.png"), mask: await file("mask.png") };
    pictures.push(...(await images.edit({ model, prompt, n, ...files })).data);
  } else {
    pictures.push(...(await images.generate({ model, prompt, n })).data);
  }
  return pictures.map((picture) => picture.b64_json);
}

async function withAiSdk(imageModel) {
  // The AI SDK has no timeout of its own. It meets Node's, which is 300 s unless it is shortened like this.
  const dispatcher = Symbol.for("undici.globalDispatcher.1");
  await fetch("data:,");
  globalThis[dispatcher] = new globalThis[dispatcher].constructor({ headersTimeout: timeout });
  const edit = () => ({ text: prompt, images: [readFileSync("image.png")], mask: readFileSync("mask.png") });
  const { images } = await generateImage({ model: imageModel, prompt: action === "edit" ? edit() : prompt, n });
  return images.map((image) => image.base64);
}

const run = {
  "openai-node": withOpenAI,
  "ai-sdk": () => withAiSdk(createOpenAI({ baseURL, apiKey }).image(model)),
  "ai-sdk-compatible": () => withAiSdk(createOpenAICompatible({ name: "local", baseURL, apiKey }).imageModel(model)),
}[client];
console.log(JSON.stringify(await run()));
