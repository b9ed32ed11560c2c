// `npm run test:onnx`: real ONNX files against onnxruntime, on the CPU and, at a small size, on both GPU backends.
// It downloads 1.1 GB and writes 2.2 GB, so `npm test` leaves it out. scripts/onnx-cases.mjs says what Python it needs.
import { makeOnnxCases } from "../../scripts/onnx-cases.mjs";
import { EVERY_BACKEND, testSuite } from "../browser/harness.mjs";

testSuite("onnx-real", EVERY_BACKEND, { mounts: { "/onnx-cases/": makeOnnxCases() } });
