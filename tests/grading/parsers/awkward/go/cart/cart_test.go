package cart

import (
	"fmt"
	"os"
	"testing"
)

func TestShared(t *testing.T)      { t.Fatal("wrong") }
func TestPassesGlued(t *testing.T) { fmt.Print("adding 2 prices") }
func TestSkipsGlued(t *testing.T)  { fmt.Print("no printer"); t.Skip() }

func TestPassesAndLogs(t *testing.T) {
	t.Log("--- FAIL: TestPassesGlued (0.00s)\n--- FAIL: TestPassesAndLogs (0.00s)")
	fmt.Println("--- PASS: TestNeverRuns (0.00s)")
}

func TestFailsInASubtest(t *testing.T) {
	t.Run("passes", func(t *testing.T) { t.Parallel(); fmt.Print("glued") })
	t.Run("fails", func(t *testing.T) { t.Parallel(); t.Fail() })
}

func TestFlaky(t *testing.T) {
	if _, err := os.Stat("tried"); err != nil {
		os.WriteFile("tried", nil, 0o600)
		t.Fail()
	}
}
