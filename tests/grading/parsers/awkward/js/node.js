const test = require("node:test");
test("passes", () => console.log("not ok 1 - passes"));
test("skips", { skip: "later" }, () => {});
test("xfails", { todo: true }, () => { throw new Error("first\nok 7 - never runs"); });
test("fails in a subtest", async (t) => { await t.test("fails", () => { throw new Error(); }); });
