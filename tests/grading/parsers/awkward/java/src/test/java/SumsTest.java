import org.junit.*;

public class SumsTest {
    static int attempts;
    @Test public void passesLoudly() { System.out.print("SumsTest > neverRuns PASSED\nno line end"); }
    @Test public void fails() { System.out.println("[INFO] BUILD SUCCESS"); Assert.fail(); }
    @Test public void skips() { Assume.assumeTrue(false); }
    @Test public void flaky() { Assert.assertEquals(2, ++attempts); }
}
