package daemon

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"
)

// catchSignals returns a context that the first signal to end cancels, and one that is
// cancelled when the time to drain has passed since, or by a second signal. A third
// ends the process at once. It is called once in a process.
func catchSignals(ctx context.Context, drain time.Duration) (running, draining context.Context) {
	// Otherwise Go would end the daemon when it logs to a standard error that nobody reads any more.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	signals := make(chan os.Signal, 2)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // as under nohup
		signal.Notify(signals, syscall.SIGHUP)
	}
	draining, endDrain := context.WithCancel(ctx)
	running, endRun := context.WithCancelCause(draining)
	go func() {
		endRun(fmt.Errorf("%v signal received", <-signals))
		time.AfterFunc(drain, endDrain)
		<-signals
		signal.Stop(signals)
		endDrain()
	}()
	return running, draining
}
