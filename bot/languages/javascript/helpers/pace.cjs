// Stops a run between two tests when Miracle asks for that, and says how far it is. See `bot.suites.pace`.
const { readFileSync, writeFileSync } = require("fs"); // Tests replace these, and the clock, with fakes.
const { uptime } = process;

const MOST_WASTED = 5; // Seconds. A file that is left half done must run again.
const LEAST_REST = 1; // A shorter rest costs less than starting the runner again.
const TALK_SECONDS = 0.1;

module.exports = class {
  // `files` has the file of each test, in the order in which they run.
  constructor(files, options) {
    Object.assign(this, { files, options, stoppedAt: files.length, isLate: false, orders: {} });
    this.last = new Map(files.map((file, index) => [file, index]));
    this.began = this.fileBegan = this.testBegan = uptime();
    this.talk(0);
  }

  stopsBefore(index) {
    const now = uptime();
    [this.lastSeconds, this.testBegan] = [now - this.testBegan, now];
    if (index >= this.stoppedAt) return index < this.files.length;
    if (this.files[index] !== this.files[index - 1]) this.fileBegan = now;
    if (now - this.talked >= TALK_SECONDS) this.talk(index);
    this.isLate = this.options.seconds_left !== null && now >= this.options.seconds_left;
    if (this.isLate || (!this.options.runs_whole && this.hasDoneEnough(index, now))) this.stoppedAt = index;
    return index === this.stoppedAt;
  }

  hasDoneEnough(index, now) {
    const { until, patience, only_lists: onlyLists } = this.orders;
    if (until && until.every((file) => !(this.last.get(file) >= index))) return true;
    if (typeof patience !== "number") return false;
    const spent = now - this.began;
    const leastRest = patience > 0 ? Math.max(patience, LEAST_REST) : patience;
    if (spent <= patience || spent * (this.files.length - index) <= leastRest * index) return false;
    const othersWait = this.last.get(this.files[index]) + 1 < this.files.length;
    return onlyLists || (othersWait && now - this.fileBegan < MOST_WASTED);
  }

  talk(done) {
    this.talked = uptime();
    try {
      writeFileSync(`${__dirname}/progress`, `${done} ${this.files.length}`);
      this.orders = JSON.parse(readFileSync(`${__dirname}/pace.json`, "utf8"));
    } catch {
      // The run has no pace, or a test has replaced the file system.
    }
  }
};
