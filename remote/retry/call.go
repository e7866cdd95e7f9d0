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

	waited   time.Duration // spent on the store since the last progress
	backoff  time.Duration // the next pause between attempts
	patience time.Duration // how long the next attempt may be silent
	refusal  error         // the last failure since progress that was no stall
}

func newCall(opts Options, op string) *call {
	c := &call{opts: opts, op: op}
	c.progressed()
	return c
}

func (c *call) progressed() {
	c.waited, c.backoff, c.patience, c.refusal = 0, firstBackoff, c.opts.Timeout/4, nil
}

// run makes attempts at a request until one settles it.
func (c *call) run(ctx context.Context, request func(context.Context) error) error {
	for {
		a := c.begin(ctx)
		err := request(a.ctx)
		if err = c.end(ctx, a, err); err == nil {
			return nil
		}
		if err = c.pause(ctx, err); err != nil {
			return err
		}
	}
}

// silenceLimit is how long an attempt may now wait for the store.
func (c *call) silenceLimit() time.Duration {
	return min(c.patience, c.opts.Timeout-c.waited)
}

// end closes and reports an attempt, and returns its error, with the true cause
// in place of a cancellation.
func (c *call) end(ctx context.Context, a *attempt, err error) error {
	c.waited += a.rest()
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
		// A store that is only slow gets longer each time.
		c.patience *= 2
		err, event.Err = errStalled, errStalled
	default:
		c.refusal, event.Err = err, err
	}
	if !a.delegated {
		c.opts.Observe(event)
	}
	return err
}

// pause waits until another attempt is due, or returns the call's final error.
func (c *call) pause(ctx context.Context, err error) error {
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
		if c.refusal != nil {
			err = c.refusal // says more than that the last attempt was cut off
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
