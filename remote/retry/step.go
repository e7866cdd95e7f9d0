package retry

import (
	"context"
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
	return c.run(ctx, request)
}

// Progress tells the wrapper that a long request is still moving bytes.
func Progress(ctx context.Context) {
	if s, ok := ctx.Value(scopeKey{}).(scope); ok && s.attempt != nil {
		s.attempt.progress()
	}
}
