// A reporter for `node --test` that writes jest's JSON format. Node's own JUnit does not say which file a test is in.
import fs from "node:fs";
import path from "node:path";
import { fileURLToPath } from "node:url";
import { inspect } from "node:util";

const WAITING = { "test:enqueue": 1, "test:pass": -1, "test:fail": -1 };

// A test can throw any value, even one that throws when it is read or turned into text.
function describeError(error) {
  try {
    const cause = error?.cause ?? error;
    const text = cause?.stack ?? cause?.message ?? cause;
    return typeof text === "string" ? text : inspect(text);
  } catch {
    return "The error cannot be shown.";
  }
}

// A file that passes with no test of its own is a plain script of assertions, a helper, or one that exited early.
function passedWhole(result) {
  const source = fs.readFileSync(result.name, "utf8");
  if (source.includes("node:test")) {
    if (/^(await )?(it|test|describe|suite)\(/m.test(source)) result.waiting += 1;
  } else if (/^assert\b/m.test(source)) {
    result.assertionResults.push({ title: "", ancestorTitles: [], status: "passed" });
  }
}

export default async function* report(events) {
  const results = new Map();
  const titles = [];
  for await (const { type, data } of events) {
    if (!data?.file) continue;
    const file = data.file.startsWith("file:") ? fileURLToPath(data.file) : path.resolve(data.file);
    if (!results.has(file)) {
      results.set(file, { name: file, status: "passed", message: "", assertionResults: [], waiting: 0 });
    }
    const result = results.get(file);
    if (type === "test:stderr") result.message = (result.message + data.message).slice(-4000);
    if (type === "test:start") titles.splice(data.nesting, Infinity, data.name);
    // Node reports a file as a test when it has none of its own, or fails outside them.
    const isFile = data.nesting === 0 && path.resolve(data.name ?? "") === file;
    if (data.nesting === 0 && !isFile) result.waiting += WAITING[type] ?? 0;
    if (type !== "test:pass" && type !== "test:fail") continue;

    const failed = type === "test:fail";
    const message = failed ? describeError(data.details.error) : "";
    if (isFile && !failed) passedWhole(result);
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
  for (const result of results.values()) {
    if (result.waiting > 0 && result.status === "passed") {
      Object.assign(result, { status: "failed", message: "The file ended before all of its tests had run." });
    }
  }
  yield JSON.stringify({ testResults: [...results.values()] });
}
