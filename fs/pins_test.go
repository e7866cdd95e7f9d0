package fs

import (
	"os"
	"os/exec"
	"testing"
	"testing/synctest"
	"time"
)

func TestAPinEndsWithItsThread(t *testing.T) {
	ended := exec.Command("true")
	if err := ended.Run(); err != nil {
		t.Fatal(err)
	}
	for thread, life := range map[int]time.Duration{ended.Process.Pid: 0, os.Getpid(): pinLife, 0: pinLife} {
		synctest.Test(t, func(t *testing.T) {
			var held pins
			began, released := time.Now(), make(chan struct{})
			held.add(nil, uint32(thread), func() { close(released) })
			<-released
			if took := time.Since(began); took != life {
				t.Errorf("the pin of thread %d ended after %v", thread, took)
			}
		})
	}
}
