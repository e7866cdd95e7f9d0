package retry

import (
	"context"
	"sync"
	"time"
)

type scopeKey struct{}

// scope is the value that the wrapper puts in the context, for Step and Progress.
type scope struct {
	opts    Options
	op      string
	attempt *attempt // nil in a Writer or an edit, outside its steps
}

// Step runs one repeatable request of a Stat, a List, a Writer or an edit, with its
// own attempts and timeout. If the store is not wrapped, it runs the request once.
func Step(ctx context.Context, request func(context.Context) error) error {
	return step(ctx, false, request)
}

// Once is [Step] for a request that cannot be repeated. Its single attempt may go
// without progress for the whole timeout.
func Once(ctx context.Context, request func(context.Context) error) error {
	return step(ctx, true, request)
}

// slowTimeouts is how many times the timeout a request under Slow may take.
const slowTimeouts = 20

// Slow is [Step] for a request that the store may work on in silence for longer than
// the timeout. While it waits, it calls alive now and then, which asks the store
// something else and reports whether it answered. An answer counts as progress, until
// the request has taken twenty times the timeout.
func Slow(ctx context.Context, request func(context.Context) error, alive func(context.Context) bool) error {
	outer, ok := ctx.Value(scopeKey{}).(scope)
	if !ok {
		return request(ctx)
	}
	deadline := time.Now().Add(slowTimeouts * outer.opts.Timeout)
	return Step(ctx, func(ctx context.Context) error {
		var prober sync.WaitGroup
		defer prober.Wait()
		probing, stop := context.WithDeadline(ctx, deadline)
		defer stop()
		prober.Go(func() {
			for {
				select {
				case <-probing.Done():
					return
				case <-time.After(outer.opts.Timeout / 16):
				}
				if alive(probing) {
					Progress(ctx)
				}
			}
		})
		return request(ctx)
	})
}

func step(ctx context.Context, once bool, request func(context.Context) error) error {
	outer, ok := ctx.Value(scopeKey{}).(scope)
	if !ok {
		return request(ctx)
	}
	if outer.attempt != nil {
		outer.attempt.delegate()
		defer outer.attempt.startTimer()
	}
	c := newCall(outer.opts, outer.op)
	if once {
		c.once, c.stallTimeout = true, outer.opts.Timeout
	}
	err := c.run(ctx, request)
	if err == nil {
		noteProgress(ctx)
	}
	return err
}

// Progress tells the wrapper that a long request is still moving bytes.
func Progress(ctx context.Context) {
	if s, ok := ctx.Value(scopeKey{}).(scope); ok && s.attempt != nil {
		s.attempt.progress()
		noteProgress(ctx)
	}
}
