package browse

import (
	"context"
	"sync/atomic"
	"time"

	"ndfs/internal/errkind"
)

// job is a verify or a prefetch that runs in the daemon. The client asks for its
// progress again and again, so a client that is stopped cannot block it.
type job struct {
	cancel context.CancelFunc
	bytes  atomic.Int64
	done   chan struct{}
	err    error // set before done is closed
}

// awaitJob starts work unless a job is running, and waits for the job a short time.
func (s *session) awaitJob(ctx context.Context, work func(context.Context, func(n int64)) error, a *answer) error {
	if s.job == nil {
		ctx, cancel := context.WithCancel(ctx)
		started := &job{cancel: cancel, done: make(chan struct{})}
		go func() {
			defer close(started.done)
			started.err = errkind.CatchPanic(func() error { return work(ctx, func(n int64) { started.bytes.Add(n) }) })
		}()
		s.job = started
	}
	running := s.job
	select {
	case <-running.done:
		s.stopJob()
		a.Bytes = running.bytes.Load()
		return running.err
	case <-time.After(progressInterval):
		a.Running, a.Bytes = true, running.bytes.Load()
		return nil
	}
}

func (s *session) stopJob() {
	if s.job != nil {
		s.job.cancel()
		<-s.job.done
		s.job = nil
	}
}
