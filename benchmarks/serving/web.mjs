// A model.onnx in onnxruntime-web's WebAssembly. Run from a folder in which npm has installed it:
// node web.mjs FILE IMAGE.rgb HEIGHT WIDTH [IMAGE.rgb HEIGHT WIDTH]...
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";

const ort = createRequire(`${process.cwd()}/`)("onnxruntime-web");
ort.env.wasm.numThreads = 1;
const [file, ...rest] = process.argv.slice(2);
const session = await ort.InferenceSession.create(readFileSync(file), { executionProviders: ["wasm"] });
const found = { version: ort.env.versions.web, probabilities: [], drift: [] };
while (rest.length) {
  const [path, height, width] = rest.splice(0, 3);
  const outputs = await session.run({ images: new ort.Tensor("uint8", readFileSync(path), [1, +height, +width, 3]) });
  for (const name of ["probabilities", "drift"]) found[name].push([...outputs[name].data]);
}
console.log(JSON.stringify(found));
