package objects

import (
	"context"
	"errors"
	"io/fs"
	"strconv"
	"strings"
	"time"

	"ndfs/internal/memo"
	"ndfs/remote"
)

// maxAnswerEntries bounds the files remembered, in stats and again in listings.
const maxAnswerEntries = 200_000

// answer is a store's reply to a stat or a listing. The zero value is no answer.
type answer[V any] struct {
	value V
	err   error
	asked time.Time
	// epoch is the store's when it was asked.
	epoch int64
}

// answers remembers a store's replies to one kind of request, by path.
type answers[V any] struct {
	store *Store
	ask   func(context.Context, string) (V, error)
	weigh func(V) int

	requests memo.Group[V]
	kept     *memo.LRU[answer[V]]
}

func newAnswers[V any](s *Store, ask func(context.Context, string) (V, error), weigh func(V) int) *answers[V] {
	return &answers[V]{store: s, ask: ask, weigh: weigh, kept: memo.NewLRU[answer[V]](maxAnswerEntries)}
}

func (a *answers[V]) known(name string) answer[V] {
	known, _ := a.kept.Get(name)
	return known
}

// keep does not replace a newer answer, which a slow request may have been overtaken by.
func (a *answers[V]) keep(name string, reply answer[V]) {
	if a.known(name).epoch <= reply.epoch {
		a.kept.Put(name, reply, int64(a.weigh(reply.value)))
	}
}

func (a *answers[V]) fresh(known answer[V]) bool {
	return known.epoch == a.store.epoch.Load() && time.Since(known.asked) < a.store.opts.MaxAge
}

// due reports whether an answer has expired, or is about to.
func (a *answers[V]) due(known answer[V]) bool {
	return !a.fresh(known) || time.Since(known.asked) > a.store.opts.MaxAge/4*3
}

// get returns known if that is fresh, and otherwise asks the store. If the store
// does not reply, it returns known after all, so that cached files stay readable.
func (a *answers[V]) get(ctx context.Context, name string, known answer[V]) (V, error) {
	if a.fresh(known) {
		// A load looks its container up for each tensor. It would stop for a round
		// trip whenever the answer expired.
		if a.due(known) {
			a.refresh(name)
		}
		return known.value, known.err
	}
	request := a.refresh(name)
	if known.asked.IsZero() {
		return request.Wait(ctx)
	}
	for {
		left := a.store.health.waitLeft(request.Started)
		if left <= 0 {
			return known.value, known.err
		}
		select {
		case <-time.After(left):
			continue
		case <-request.Done():
		case <-ctx.Done():
		}
		if value, err := request.Wait(ctx); !errors.Is(err, remote.ErrUnavailable) {
			return value, err
		}
		return known.value, known.err
	}
}

// refresh asks the store, unless a request of this epoch is under way, and keeps the reply.
func (a *answers[V]) refresh(name string) *memo.Call[V] {
	epoch := a.store.epoch.Load()
	return a.requests.Join(name+"\x00"+strconv.FormatInt(epoch, 10), func() (V, error) {
		reply := answer[V]{asked: time.Now(), epoch: epoch}
		reply.err = a.store.request(a.store.ctx, strings.ReplaceAll(name, "\x00", "/"), asking, func(ctx context.Context) (err error) {
			reply.value, err = a.ask(ctx, name)
			return err
		})
		if reply.err == nil || errors.Is(reply.err, fs.ErrNotExist) {
			a.keep(name, reply)
		}
		return reply.value, reply.err
	})
}
