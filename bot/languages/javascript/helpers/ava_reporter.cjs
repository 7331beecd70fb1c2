// Loaded before ava, to write jest's JSON format. Ava's TAP names no files, and shows an expected failure as a pass.
const fs = require("fs");
const path = require("path");
const { pathToFileURL } = require("url");

const FILE_FAILURES = /^(hook-failed|uncaught-exception|unhandled-rejection|worker-failed|missing-ava-import|process-exit)$/;
const results = new Map();

function describeError({ err, type }) {
  if (!err) return `Ava reported: ${type}.`;
  const details = (err.formattedDetails || err.values || []).map(({ label, formatted }) => `${label}\n${formatted}`);
  return [err.message, ...details, err.formattedError, err.stack].filter(Boolean).join("\n");
}

function record(event) {
  const { type, testFile: name, title } = event;
  if (!name) return;
  if (!results.has(name)) results.set(name, { name, status: "passed", message: "", tests: new Map() });
  const result = results.get(name);
  const set = (status, message) => result.tests.set(title, { title, ancestorTitles: [], status, failureMessages: [message] });
  if (type === "declared-test") set("skipped");
  if (type === "selected-test" && !event.skip && !event.todo) set("failed", "The test did not finish.");
  if (type === "test-passed") set(event.knownFailing ? "skipped" : "passed");
  if (type === "test-failed") set("failed", describeError(event));
  if (FILE_FAILURES.test(type) || (type === "worker-finished" && !result.tests.size)) {
    Object.assign(result, { status: "failed", message: result.message || describeError(event) });
  }
}

function write() {
  const testResults = [...results.values()].map(({ tests, ...result }) => ({ ...result, assertionResults: [...tests.values()] }));
  if (results.size) fs.writeFileSync(path.join(__dirname, "report.json"), JSON.stringify({ testResults }));
}

// A wrapper such as c8 loads this file too.
const program = process.argv[1] && fs.existsSync(process.argv[1]) ? fs.realpathSync(process.argv[1]) : "";
const [, ava] = /^(.*\/ava)\/(entrypoints\/)?cli\.m?js$/.exec(program) || [];
if (ava) {
  process.env.NODE_OPTIONS = process.env.NODE_OPTIONS.replace(/ --require "[^"]*ava_reporter\.cjs"/, "");
  import(pathToFileURL(`${ava}/lib/run-status.js`)).then(({ default: { prototype } }) => {
    const emit = prototype.emitStateChange;
    prototype.emitStateChange = function (event) {
      record(event);
      return emit.call(this, event);
    };
  });
  process.on("exit", write);
}
