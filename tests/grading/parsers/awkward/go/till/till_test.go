package till

import "testing"

func TestShared(t *testing.T) {}
