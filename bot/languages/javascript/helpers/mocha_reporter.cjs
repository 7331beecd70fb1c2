// A mocha reporter that writes jest's JSON format. It also selects tests, and goes on past a file that cannot load.
const fs = require("fs");
const path = require("path");
const Pace = require("./pace.cjs");

const selection = JSON.parse(fs.readFileSync(path.join(__dirname, "options.json"), "utf8"));
const writeFile = fs.writeFileSync; // Tests replace it with fakes.
const selectedFiles = selection.files && new Set(selection.files.map((file) => path.join(selection.tree, file)));
const selectedTests = new Set(selection.tests);
const results = new Map();

// The copy that is running, wherever it is installed.
const Mocha = Object.values(require.cache).find((module) => /mocha[\\/]lib[\\/]mocha\.c?js$/.test(module.id)).exports;

function resultsOf(file) {
  if (!results.has(file)) results.set(file, { name: file, status: "passed", assertionResults: [] });
  return results.get(file);
}

// A test can throw any value, even one that throws when it is read or turned into text.
function describeError(error) {
  try {
    return String((error && (error.stack || error.message)) || error);
  } catch {
    return "The error cannot be shown.";
  }
}

const isSelected = (file) => !selectedFiles || selectedFiles.has(file);

function failFile(file, error) {
  Object.assign(resultsOf(file || "(outside any file)"), { status: "failed", message: describeError(error) });
}

const loadFiles = Mocha.prototype.loadFilesAsync;
Mocha.prototype.loadFilesAsync = async function (...options) {
  const files = this.files;
  for (const file of files) {
    this.files = [file];
    await loadFiles.apply(this, options).catch((error) => {
      console.error(error);
      if (isSelected(path.resolve(file))) failFile(path.resolve(file), error);
    });
  }
  this.files = files;
};

// Every file is loaded, since any may hold hooks for all.
function prune(suite) {
  const isWanted = (test) => !selectedTests.size || selectedTests.has(test.titlePath().filter(Boolean).join(" "));
  suite.tests = suite.tests.filter((test) => isSelected(test.file) && isWanted(test));
  suite.suites.forEach(prune);
}

module.exports = class extends Mocha.reporters.Spec {
  constructor(runner, options) {
    super(runner, options);
    prune(runner.suite);
    const seen = new Map();
    const record = (test, status, error) => {
      const original = (test.retriedTest && test.retriedTest()) || test;
      if (!seen.has(original)) {
        const titles = test.titlePath();
        seen.set(original, { title: titles.pop(), ancestorTitles: titles, invocations: test.currentRetry() + 1 });
        resultsOf(test.file || "(outside any file)").assertionResults.push(seen.get(original));
      }
      Object.assign(seen.get(original), { status, failureMessages: error ? [describeError(error)] : [] });
    };
    const tests = [];
    runner.suite.eachTest((test) => tests.push(test));
    const places = new Map(tests.map((test, index) => [test, index]));
    const pace = new Pace(tests.map((test) => path.relative(selection.tree, test.file || "")), selection);
    runner.on("test end", (test) => {
      const original = (test.retriedTest && test.retriedTest()) || test;
      const stops = places.has(original) && pace.stopsBefore(places.get(original) + 1);
      if (seen.has(original)) seen.get(original).seconds = pace.lastSeconds;
      if (stops) runner.abort();
    });
    runner.on("pass", (test) => record(test, "passed"));
    runner.on("pending", (test) => record(test, "skipped"));
    runner.on("fail", (failed, error) => {
      if (failed.type === "test") return record(failed, "failed", error);
      const stopped = [];
      if (failed.type === "hook") failed.parent.eachTest((test) => seen.has(test) || stopped.push(test));
      stopped.forEach((test) => record(test, test.isPending() ? "skipped" : "failed", error));
      if (!stopped.length) failFile(failed.file, error);
    });
    runner.once("end", () => {
      tests.slice(pace.stoppedAt).forEach((test) => seen.has(test) || record(test, "listed"));
      const report = { testResults: [...results.values()], isLate: pace.isLate, maySplit: !selection.runs_whole };
      writeFile(path.join(__dirname, "report.json"), JSON.stringify(report));
    });
  }
};
