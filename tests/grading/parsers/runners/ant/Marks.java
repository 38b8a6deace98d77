import junit.framework.*;
import org.apache.tools.ant.taskdefs.optional.junit.*;

/** A line for each test, in the form that Lombok's build prints. */
public class Marks implements JUnitResultFormatter {
    private final java.io.PrintStream out = System.out;
    private String mark;

    public void startTest(Test test) { mark = "PASS"; }
    public void addFailure(Test test, AssertionFailedError error) { mark = "FAIL"; }
    public void addError(Test test, Throwable error) { mark = "ERR"; }
    public void endTest(Test test) { out.println("[" + mark + "] " + test); }
    public void startTestSuite(JUnitTest suite) {}
    public void endTestSuite(JUnitTest suite) {}
    public void setOutput(java.io.OutputStream stream) {}
    public void setSystemOutput(String text) {}
    public void setSystemError(String text) {}
}
