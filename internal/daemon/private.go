package daemon

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"time"

	"ndfs/internal/control"
	"ndfs/internal/fdconn"
	"ndfs/internal/resolve"
	"ndfs/internal/stores"
	"ndfs/internal/wire"
)

const (
	// parentPoll is how often a private daemon looks whether its parent lives.
	parentPoll = 100 * time.Millisecond
	// flushTime bounds how long a private daemon that is ending writes to the cache.
	flushTime = 2 * time.Second
)

// generalVariables start the names of the variables that matter whatever the store.
var generalVariables = []string{
	"NDFS_OPTIONS", "HOME", "XDG_CACHE_HOME", "SSL_CERT_", "CUDA_VISIBLE_DEVICES",
	"HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy",
}

// RunPrivate serves any PATH to the process that started this one, and to that one's
// forks. Their connections arrive over standard input, as control.Inherited describes.
// It returns when the parent has ended, after a signal, or when standard input has been
// hung up and the last request is answered. Of opts it uses only the source's and Stager.
func RunPrivate(ctx context.Context, opts Options) error {
	// The parent waits for the greeting, so if that arrives, this was the parent.
	parent := os.Getppid()
	running, _ := catchSignals(ctx, 0)
	conn, err := fdconn.FromFile(os.Stdin)
	if err != nil {
		return fmt.Errorf("only the Python client can start a private daemon: %w", err)
	}
	resolver, err := resolve.New(stores.Options{Options: opts.Options})
	if err != nil {
		return err
	}
	listener := control.Inherit(conn)
	server := control.NewServer(listener, control.Options{
		// Each error goes to the caller whom it concerns, and nobody would read a log.
		Log: slog.New(slog.DiscardHandler), Observe: func(string, time.Duration, int64, bool) {},
		Find: resolver.Afresh, AnyPath: true, Stager: opts.Stager,
	})
	leaveDirectory()
	server.Start()
	variables := slices.Concat(stores.Each(func(k stores.Kind) []string { return k.EnvPrefixes })...)
	if conn.Send(0, wire.Greeting{Variables: append(variables, generalVariables...)}) == nil {
		awaitEnd(running, parent, listener, server)
	}
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		server.Close()
		_ = resolver.Close() // the cache is disposable
	}()
	select {
	case <-closed:
	case <-time.After(flushTime):
	}
	return nil
}

// awaitEnd polls for the parent's death. The hang-up cannot tell of it, since forks hold
// the socket too, and PR_SET_PDEATHSIG would fire when the thread that started this
// process ends.
func awaitEnd(ctx context.Context, parent int, listener *control.Inherited, server *control.Server) {
	var drained <-chan struct{}
	for hungUp, poll := listener.HungUp(), time.Tick(parentPoll); os.Getppid() == parent; {
		select {
		case <-poll:
		case <-hungUp:
			hungUp, drained = nil, server.Drain()
		case <-drained:
			return
		case <-ctx.Done():
			return
		}
	}
}
