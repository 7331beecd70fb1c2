// Loaded before the tests, to write jest's JSON format. Tape's TAP names no files, and shares its stream with the code
// under test. This also selects files, and goes on past a file that cannot load or a test that throws or never ends.
const fs = require("fs");
const Module = require("module");
const path = require("path");
const { inspect } = require("util");

const options = JSON.parse(fs.readFileSync(path.join(__dirname, "options.json"), "utf8"));
const writeFile = fs.writeFileSync; // Tests replace it with fakes.
const inTree = (files) => new Set(files.map((file) => path.join(options.tree, file)));
const testFiles = inTree(options.collected);
const selected = options.files && inTree(options.files);
const isSelected = (file) => !selected || selected.has(file);
const TAPE = /\/tape\/(bin|lib)\/[^/]+$/;
const results = new Map();
const tests = [];
let harness;
let loading = 0;

// A child process inherits the flags of this one.
const flag = process.execArgv.indexOf(__filename);
if (flag > 0) process.execArgv.splice(flag - 1, 2);

function resultsOf(file) {
  if (!results.has(file)) results.set(file, { name: file, status: "passed", assertionResults: [] });
  return results.get(file);
}

function failFile(file, error) {
  console.error(error);
  if (isSelected(file) || !testFiles.has(file)) Object.assign(resultsOf(file), { status: "failed", message: inspect(error) });
}

function callingFile() {
  const { prepareStackTrace, stackTraceLimit } = Error;
  Object.assign(Error, { prepareStackTrace: (_, frames) => frames, stackTraceLimit: 50 });
  const names = new Error().stack.map((frame) => frame.getFileName() || "");
  Object.assign(Error, { prepareStackTrace, stackTraceLimit });
  const files = names.map((name) => (name.startsWith("file:") ? decodeURIComponent(name.slice(7)) : name));
  const isOwn = (file) => file.startsWith(options.tree) && !file.includes("/node_modules/");
  return files.find((file) => testFiles.has(file)) || files.find(isOwn) || "(outside any file)";
}

function watch(test, file, ancestorTitles) {
  const entry = { test, file, ancestorTitles, started: false, passes: 0, excused: 0, failureMessages: [] };
  tests.push(entry);
  test.on("prerun", () => (entry.started = true));
  test.on("test", (subtest) => watch(subtest, file, [...ancestorTitles, test.name]));
  test.on("result", (result) => {
    if (typeof result === "string") return;
    const { ok, todo, skip, name, expected, actual, error } = result;
    if (todo || (ok && skip)) entry.excused += 1;
    else if (ok) entry.passes += 1;
    else entry.failureMessages.push(`${name}\n${inspect({ expected, actual })}\n${(error && error.stack) || ""}`);
  });
  const run = test.run;
  test.run = function () {
    try {
      return run.call(this);
    } catch (error) {
      abandon(this, inspect(error));
    }
  };
}

function abandon(test, reason) {
  test.fail(reason);
  test._plan = undefined;
  if (!test.ended) test._end();
}

function abandonRunning(reason) {
  const running = tests.filter(({ test, started }) => started && !test.ended).pop();
  if (running && !running.abandoned) {
    running.abandoned = true;
    setImmediate(() => {}); // So that Node asks again before it exits.
    abandon(running.test, reason);
    return true;
  }
}

function watchHarness({ prototype }) {
  const push = prototype.push;
  if (push.isWatched) return;
  prototype.push = function (test) {
    const file = callingFile();
    harness = harness || this;
    if (this === harness && !isSelected(file)) test._skip = true;
    else if (this === harness) watch(test, file, []);
    push.call(this, test);
  };
  prototype.push.isWatched = true;
}

function loadTestFile(file, load) {
  const fail = (error) => failFile(file, error);
  const done = () => void (loading -= 1);
  let loaded;
  loading += 1;
  try {
    loaded = load();
  } catch (error) {
    fail(error);
  }
  if (loaded instanceof Promise) return loaded.catch(fail).then(done);
  done();
  return loaded;
}

const load = Module.prototype.require;
Module.prototype.require = function (request) {
  const inTape = TAPE.test(this.filename);
  const original = () => load.call(this, request);
  if (inTape && request === "./import-or-require") {
    const importFile = original();
    return (file) => loadTestFile(file, () => importFile(file));
  }
  // Older releases of tape require each file, and so does a project's own index of tests.
  if (this === process.mainModule && /^[./]/.test(request) && !tests.some(({ started }) => started)) {
    const file = [path.resolve(this.path, request), path.resolve(this.path, `${request}.js`)].find((each) => testFiles.has(each));
    if (file) return loadTestFile(file, original);
  }
  const loaded = original();
  if (request === "./lib/results" && /\/tape\/index\.js$/.test(this.filename)) watchHarness(loaded);
  return loaded;
};
// The program `tape` loads some of its library before this file.
Object.values(require.cache).forEach(({ filename, exports }) => /\/tape\/lib\/results\.js$/.test(filename) && watchHarness(exports));

process.on("beforeExit", () => abandonRunning("The test never ended."));
process.on("uncaughtException", (error) => {
  if (process.listenerCount("uncaughtException") > 1 || abandonRunning(inspect(error))) return;
  failFile(testFiles.has(process.argv[1]) ? process.argv[1] : "(outside any file)", error);
});
process.on("exit", () => {
  let wasInterrupted = loading > 0;
  for (const { test, file, ancestorTitles, started, passes, excused, failureMessages } of tests) {
    if (!started && !ancestorTitles.length && !harness._only) wasInterrupted = true;
    if (started && !test.ended) failureMessages.push("The process ended before the test did.");
    const isSkipped = !started || test._skip || test._todo || (excused && !passes);
    const status = failureMessages.length ? "failed" : isSkipped ? "skipped" : "passed";
    resultsOf(file).assertionResults.push({ title: test.name, ancestorTitles, status, failureMessages });
  }
  if (harness || results.size || !testFiles.size) {
    writeFile(path.join(__dirname, "report.json"), JSON.stringify({ wasInterrupted, testResults: [...results.values()] }));
  }
});
