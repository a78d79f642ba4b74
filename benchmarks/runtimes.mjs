// node runtimes.mjs MODEL FEED: one run of onnxruntime-web's WebAssembly build. See runtimes.py.
import { readFileSync } from "node:fs";
import * as ort from "onnxruntime-web";

const [model, feed] = process.argv.slice(2);
const { type, shape, data } = JSON.parse(feed);

ort.env.wasm.numThreads = 1;
const session = await ort.InferenceSession.create(readFileSync(model), { logSeverityLevel: 3 });
const outputs = await session.run({ obs: new ort.Tensor(type, data, shape) });
// As text, since JSON has no infinity.
const lists = Object.entries(outputs).map(([name, x]) => [name, Array.from(x.data, String)]);
console.log(JSON.stringify(Object.fromEntries(lists)));
