package retry

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"ndfs/remote"
)

const (
	firstBackoff = 10 * time.Millisecond
	maxBackoff   = time.Second
)

// call is the state that one operation keeps between its attempts.
type call struct {
	opts    Options
	op      string
	once    bool
	retried bool

	waited       time.Duration // spent on the store since the last progress
	backoff      time.Duration // the next delay between attempts
	stallTimeout time.Duration // how long the next attempt may go without progress
	lastFailure  error         // the last error since progress, other than a stall
}

func newCall(opts Options, op string) *call {
	c := &call{opts: opts, op: op}
	c.resetBackoff()
	return c
}

// resetBackoff gives the call its whole timeout again, after it has made progress.
func (c *call) resetBackoff() {
	c.waited, c.backoff, c.stallTimeout, c.lastFailure = 0, firstBackoff, c.opts.Timeout/4, nil
}

// run makes attempts at a request until one succeeds or the error is final.
func (c *call) run(ctx context.Context, request func(context.Context) error) error {
	for {
		a := c.begin(ctx)
		err := request(a.ctx)
		if err = c.end(ctx, a, err); err == nil {
			return nil
		}
		if err = c.waitToRetry(ctx, err); err != nil {
			return err
		}
	}
}

// stallLimit returns how long an attempt may now wait for the store.
func (c *call) stallLimit() time.Duration {
	return min(c.stallTimeout, c.opts.Timeout-c.waited)
}

// end finishes an attempt, sends its event and returns its error. If the attempt
// was cancelled, the error is the reason: a stall, or the error of ctx.
func (c *call) end(ctx context.Context, a *attempt, err error) error {
	c.waited += a.stopTimer()
	stalled := errors.Is(context.Cause(a.ctx), errStalled)
	a.cancel(nil)
	event := Event{Op: c.op, Bytes: a.bytes, Retry: c.retried}
	switch {
	case err == nil:
	case ctx.Err() != nil:
		if a.bytes == 0 {
			// The caller gave up first, which shows nothing about the store.
			return ctx.Err()
		}
		err, event.Err = ctx.Err(), ctx.Err()
	case stalled:
		// The store may only be slow, so give the next attempt more time.
		c.stallTimeout *= 2
		err, event.Err = errStalled, errStalled
	default:
		c.lastFailure, event.Err = err, err
	}
	if !a.delegated {
		c.opts.Observe(event)
	}
	return err
}

// waitToRetry sleeps until the next attempt is due. If there will be none, it
// returns the call's final error.
func (c *call) waitToRetry(ctx context.Context, err error) error {
	if c.once || !errors.Is(err, remote.ErrUnavailable) || errors.Is(err, errGaveUp) {
		return err
	}
	left := c.opts.Timeout - c.waited
	delay := min(c.backoff/2+rand.N(c.backoff/2), left)
	select {
	case <-time.After(delay):
	case <-ctx.Done():
		return ctx.Err()
	}
	if delay == left {
		if c.lastFailure != nil {
			err = c.lastFailure // more useful than a stall that the timeout caused
		}
		return fmt.Errorf("%w after %v: %w", errGaveUp, c.opts.Timeout, err)
	}
	c.waited += delay
	c.backoff = max(firstBackoff, min(2*c.backoff, maxBackoff, c.opts.Timeout/8))
	c.retried = true
	return nil
}

var (
	errStalled = fmt.Errorf("%w: no answer", remote.ErrUnavailable)
	errGaveUp  = errors.New("gave up")
)
