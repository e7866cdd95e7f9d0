package retry_test

import (
	"context"
	"errors"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"ndfs/remote"
	"ndfs/remote/retry"
)

func TestAStoreWithoutEditsIsReadOnly(t *testing.T) {
	store, _ := wrap(scripted{})
	editor, ctx := store.(remote.Editor), t.Context()
	for _, err := range []error{
		editor.Mkdir(ctx, "/a"), editor.Remove(ctx, "/a"), editor.Rename(ctx, "/a", "/b"),
		editor.SetAttrs(ctx, "/a", remote.Attrs{}), editor.Discard(ctx, remote.Leftover{Path: "/a"}),
	} {
		if !errors.Is(err, syscall.EROFS) || !strings.Contains(err.Error(), "scripted:/a: the store is read-only") {
			t.Errorf("got %v", err)
		}
	}
}

func TestASlowRequestLastsWhileTheStoreAnswers(t *testing.T) {
	for name, tc := range map[string]struct {
		work, answersFor, least, most time.Duration
		succeeds                      bool
	}{
		"slow":       {5 * time.Minute, time.Hour, 5 * time.Minute, 5 * time.Minute, true},
		"outage":     {time.Hour, time.Minute, time.Minute, time.Minute + timeout, false},
		"never done": {time.Hour, time.Hour, 10 * time.Minute, 10*time.Minute + timeout, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			start := time.Now()
			store, events := wrap(scripted{call: func(ctx context.Context) error {
				return retry.Slow(ctx, func(ctx context.Context) error {
					select {
					case <-time.After(tc.work):
						return nil
					case <-ctx.Done():
						return ctx.Err()
					}
				}, func(context.Context) bool { return time.Since(start) < tc.answersFor })
			}})
			_, err := store.Create(t.Context(), "/a", 0, false)
			if taken := time.Since(start); taken < tc.least || taken > tc.most || (err == nil) != tc.succeeds || (tc.succeeds && len(*events) != 1) {
				t.Errorf("%s: got %v after %v and %d attempts", name, err, taken, len(*events))
			}
		})
	}
}
