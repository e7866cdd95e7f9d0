package objects

import (
	"context"

	"ndfs/remote/retry"
)

// MaxRequests bounds the requests of all kinds that are under way to one store. It lets a
// batch of records take one round trip. The cache's fetches ahead take only a small part.
const MaxRequests = 256

// requestLimit is lower if the requests' sockets, of which HDFS needs two each, would crowd
// out open files. It always leaves room beside the fetches ahead.
func requestLimit() uint64 { return min(MaxRequests, max(MaxRequests/4, descriptorLimit()/8)) }

// request waits for a turn, and then runs do, which asks the store about a path. Both
// end in time if the store makes no progress (see silence.go).
func (s *Store) request(ctx context.Context, name string, kind requestKind, do func(context.Context) error) error {
	return s.inTurn(ctx, s.requests, name, func(ctx context.Context, w *wait) error {
		defer func() { <-s.requests }()
		w.start(kind)
		return do(retry.OnProgress(ctx, w.progress))
	})
}

// AwaitTurn puts a token in turns, whose other holders may be waiting for the store. For
// as long as they are, the wait counts towards the timeout of the path's next requests.
func (s *Store) AwaitTurn(ctx context.Context, turns chan struct{}, name string) error {
	return s.inTurn(ctx, turns, name, func(context.Context, *wait) error { return nil })
}

func (s *Store) inTurn(ctx context.Context, turns chan struct{}, name string, do func(context.Context, *wait) error) error {
	ctx, w := s.waits.begin(ctx, name)
	if ctx.Err() == nil {
		select {
		case turns <- struct{}{}:
			return w.end(ctx, do(ctx, w))
		case <-ctx.Done():
		}
	}
	return w.end(ctx, ctx.Err())
}
