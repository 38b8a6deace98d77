describe("sums", () => {
  it("adds", () => {});
  it("breaks", () => {
    if (process.env.MODE === "crash") process.exit(2);
    if (process.env.MODE === "fail") throw new Error("\x1b[31mwrong sum\x1b[0m");
  });
  it.skip("waits", () => {});
});
