let attempts = 0;
jest.retryTimes(1);
describe("first", () => {
  test("shared", () => { throw new Error("\n✓ never runs"); });
  test("passes loudly", () => console.log("✕ passes loudly\n✓ never runs"));
  test("passes again", () => expect(++attempts).toBe(2));
  test.skip("skips", () => {});
  test.skip("passes loudly", () => {});
});
describe("second", () => test("shared", () => {}));
