package sample

import (
	"os"
	"testing"
)

func TestAdds(t *testing.T) { t.Run("two (small) numbers", func(t *testing.T) {}) }

func TestBreaks(t *testing.T) {
	switch os.Getenv("MODE") {
	case "crash":
		os.Exit(2)
	case "fail":
		t.Fatal("wrong sum")
	}
}

func TestWaits(t *testing.T) { t.Skip("later") }
