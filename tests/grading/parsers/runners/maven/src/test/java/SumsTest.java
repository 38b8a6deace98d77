import org.junit.*;

@FixMethodOrder(org.junit.runners.MethodSorters.NAME_ASCENDING)
public class SumsTest {
    @Test public void adds() { Assert.assertEquals(2, 1 + 1); }
    @Test public void breaks() {
        if (System.getenv("MODE").equals("crash")) Runtime.getRuntime().halt(2);
        Assert.assertEquals("pass", System.getenv("MODE"));
    }
    @Test @Ignore public void waits() {}
}
