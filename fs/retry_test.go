package fs

import (
	"os"
	"os/exec"
	"testing"
	"testing/synctest"
	"time"
)

func TestARetryEndsWithItsThread(t *testing.T) {
	ended := exec.Command("true")
	if err := ended.Run(); err != nil {
		t.Fatal(err)
	}
	for thread, life := range map[int]time.Duration{ended.Process.Pid: 0, os.Getpid(): retryLife, 0: retryLife} {
		synctest.Test(t, func(t *testing.T) {
			var all retries
			began, released := time.Now(), make(chan struct{})
			all.add(uint32(thread), &retry{release: func() { close(released) }})
			<-released
			if took := time.Since(began); took != life+retryPoll || all.take(uint32(thread)) != nil {
				t.Errorf("the retry of thread %d ended after %v", thread, took)
			}
		})
	}
}
