package hdfs

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestANodeIsSkippedOnceForEachRecentStall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var nodes stalledNodes
		for range 256 {
			nodes.add("a")
		}
		time.Sleep(skipLife)
		nodes.add("a")
		nodes.add("a")
		got := [...]bool{nodes.take("b"), nodes.take("a"), nodes.take("a"), nodes.take("a")}
		if want := [...]bool{false, true, true, false}; got != want {
			t.Errorf("the dials are skipped as %v, want %v", got, want)
		}
	})
}
