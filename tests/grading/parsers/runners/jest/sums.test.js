describe("sums", () => {
  test("adds", () => expect(1 + 1).toBe(2));
  test("breaks", () => {
    if (process.env.MODE === "crash") process.exit(2);
    expect(process.env.MODE).toBe("pass");
  });
  test.skip("waits", () => {});
});
