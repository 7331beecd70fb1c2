// A reporter for `node --test` that writes jest's JSON format. Node's own JUnit does not say which file a test is in.
import path from "node:path";
import { fileURLToPath } from "node:url";

function describeError(error) {
  const cause = error?.cause ?? error;
  return String(cause?.stack ?? cause?.message ?? cause);
}

export default async function* report(events) {
  const results = new Map();
  const titles = [];
  for await (const { type, data } of events) {
    if (!data?.file) continue;
    const file = data.file.startsWith("file:") ? fileURLToPath(data.file) : data.file;
    if (!results.has(file)) results.set(file, { name: file, status: "passed", message: "", assertionResults: [] });
    const result = results.get(file);
    if (type === "test:stderr") result.message = (result.message + data.message).slice(-4000);
    if (type === "test:start") titles.splice(data.nesting, Infinity, data.name);
    if (type !== "test:pass" && type !== "test:fail") continue;

    const failed = type === "test:fail";
    const message = failed ? describeError(data.details.error) : "";
    // Node reports a file as a test when it has none of its own, or fails outside them.
    const isFile = data.nesting === 0 && path.resolve(data.name) === file;
    if (isFile || data.details.type === "suite") {
      if (failed) Object.assign(result, { status: "failed", message: `${result.message}\n${message}` });
      continue;
    }
    result.assertionResults.push({
      title: data.name,
      ancestorTitles: titles.slice(0, data.nesting),
      status: data.skip || data.todo ? "skipped" : failed ? "failed" : "passed",
      failureMessages: [message],
    });
  }
  yield JSON.stringify({ testResults: [...results.values()] });
}
