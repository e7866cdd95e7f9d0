package retry

import "context"

type watcherKey struct{}

// OnProgress returns a context under which the wrapper calls noted whenever a call makes
// progress without ending: bytes have moved, or a [Step] has succeeded.
func OnProgress(ctx context.Context, noted func()) context.Context {
	return context.WithValue(ctx, watcherKey{}, noted)
}

func noteProgress(ctx context.Context) {
	if noted, ok := ctx.Value(watcherKey{}).(func()); ok {
		noted()
	}
}
