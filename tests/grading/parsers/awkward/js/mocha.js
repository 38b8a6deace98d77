let attempts = 0;
process.on("exit", () => console.log("ok 9 never runs"));
it("shared", () => { throw new Error("\nok 8 never runs"); });
it("shared", () => {});
it("passes glued", () => { process.stdout.write("no line end"); });
it("passes again", function () { this.retries(1); if (++attempts < 2) throw new Error(); });
it.skip("skips", () => {});
