package retry_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"ndfs/remote"
	"ndfs/remote/retry"
)

// These tests run on synctest's clock, so their durations are exact.
const (
	timeout = 30 * time.Second
	content = "abcdefghijklmnopqrstuvwxyz"
)

var errBusy = fmt.Errorf("%w: busy", remote.ErrUnavailable)

type scripted struct {
	remote.Store
	call func(ctx context.Context) error
	read func(ctx context.Context, rest string) io.Reader
}

func (scripted) URL(path string) string { return "scripted:" + path }

func (s scripted) Stat(ctx context.Context, _ string) (remote.Info, error) {
	return remote.Info{}, s.call(ctx)
}

func (s scripted) List(ctx context.Context, _ string) ([]remote.Info, error) { return nil, s.call(ctx) }

func (s scripted) Create(ctx context.Context, _ string, _ int64, _ bool) (remote.Writer, error) {
	return nil, s.call(ctx)
}

func (s scripted) Read(ctx context.Context, _ remote.Info, off, n int64) (io.ReadCloser, error) {
	return io.NopCloser(s.read(ctx, content[off:off+n])), nil
}

type readFunc func([]byte) (int, error)

func (f readFunc) Read(p []byte) (int, error) { return f(p) }

func hang(ctx context.Context) error {
	<-ctx.Done()
	return ctx.Err()
}

func stalled(ctx context.Context) io.Reader {
	return readFunc(func([]byte) (int, error) { return 0, hang(ctx) })
}

func wrap(inner scripted) (remote.Store, *[]retry.Event) {
	var events []retry.Event
	return retry.Wrap(inner, retry.Options{Timeout: timeout, Observe: func(e retry.Event) { events = append(events, e) }}), &events
}

func readAll(ctx context.Context, store remote.Store) (string, error) {
	body, err := store.Read(ctx, remote.Info{}, 0, int64(len(content)))
	if err != nil {
		return "", err
	}
	defer body.Close()
	got, err := io.ReadAll(body)
	return string(got), err
}

func TestOnlyUnavailableIsRetried(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		answers := []error{errBusy, errBusy, fs.ErrPermission}
		store, events := wrap(scripted{call: func(context.Context) (err error) {
			err, answers = answers[0], answers[1:]
			return err
		}})
		start := time.Now()
		if _, err := store.Stat(t.Context(), "/"); !errors.Is(err, fs.ErrPermission) || time.Since(start) > 30*time.Millisecond {
			t.Errorf("got %v after %v", err, time.Since(start))
		}
		want := []retry.Event{{Op: "stat", Err: errBusy}, {Op: "stat", Retry: true, Err: errBusy}, {Op: "stat", Retry: true, Err: fs.ErrPermission}}
		if !slices.Equal(*events, want) {
			t.Errorf("events = %v, want %v", *events, want)
		}
	})
}

func TestGivesUpAtTheTimeout(t *testing.T) {
	stat := func(ctx context.Context, s remote.Store) error { _, err := s.Stat(ctx, "/"); return err }
	create := func(ctx context.Context, s remote.Store) error { _, err := s.Create(ctx, "/a", 0, false); return err }
	read := func(ctx context.Context, s remote.Store) error { _, err := readAll(ctx, s); return err }
	stepped := scripted{call: func(ctx context.Context) error { return retry.Step(ctx, hang) }}
	for name, tc := range map[string]struct {
		store       scripted
		call        func(context.Context, remote.Store) error
		least, most int // attempts
	}{
		"refused":      {scripted{call: func(context.Context) error { return errBusy }}, stat, 30, 70},
		"silent":       {scripted{call: hang}, stat, 3, 3},
		"silent step":  {stepped, stat, 3, 3},
		"silent write": {stepped, create, 3, 3},
		"silent once":  {scripted{call: func(ctx context.Context) error { return retry.Once(ctx, hang) }}, create, 1, 1},
		"silent body":  {scripted{read: func(ctx context.Context, _ string) io.Reader { return stalled(ctx) }}, read, 3, 3},
		"empty bodies": {scripted{read: func(context.Context, string) io.Reader { return strings.NewReader("") }}, read, 30, 70},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				store, events := wrap(tc.store)
				start := time.Now()
				err := tc.call(t.Context(), store)
				if !errors.Is(err, remote.ErrUnavailable) || time.Since(start) != timeout || len(*events) < tc.least || len(*events) > tc.most {
					t.Errorf("got %v after %v and %d attempts", err, time.Since(start), len(*events))
				}
			})
		})
	}
}

func TestReadResumes(t *testing.T) {
	for name, tail := range map[string]func(context.Context) io.Reader{
		"broken":  func(context.Context) io.Reader { return iotest.ErrReader(errBusy) },
		"short":   func(context.Context) io.Reader { return strings.NewReader("") },
		"stalled": stalled,
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				store, events := wrap(scripted{read: func(ctx context.Context, rest string) io.Reader {
					return iotest.DataErrReader(io.MultiReader(strings.NewReader(rest[:2]), tail(ctx)))
				}})
				if got, err := readAll(t.Context(), store); got != content || err != nil {
					t.Errorf("got %q, %v", got, err)
				}
				if len(*events) != 13 || (*events)[12] != (retry.Event{Op: "read", Bytes: 2, Retry: true}) {
					t.Errorf("events = %v", *events)
				}
			})
		})
	}
}

func TestReadStopsAtAReplacement(t *testing.T) {
	store, events := wrap(scripted{read: func(_ context.Context, rest string) io.Reader {
		return io.MultiReader(strings.NewReader(rest[:3]), iotest.ErrReader(remote.ErrChanged))
	}})
	if got, err := readAll(t.Context(), store); got != "abc" || !errors.Is(err, remote.ErrChanged) || len(*events) != 1 {
		t.Errorf("got %q, %v in %d attempts", got, err, len(*events))
	}
}

func TestAnIdleCallerIsNoStall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, events := wrap(scripted{read: func(ctx context.Context, rest string) io.Reader {
			body := iotest.OneByteReader(strings.NewReader(rest))
			return readFunc(func(p []byte) (int, error) {
				if ctx.Err() != nil {
					return 0, ctx.Err()
				}
				return body.Read(p)
			})
		}})
		body, err := store.Read(t.Context(), remote.Info{}, 1, 3)
		if err != nil {
			t.Fatal(err)
		}
		got, err := io.ReadAll(readFunc(func(p []byte) (int, error) {
			time.Sleep(10 * timeout)
			return body.Read(p)
		}))
		if string(got) != "bcd" || err != nil || len(*events) != 1 {
			t.Errorf("got %q, %v in %d attempts", got, err, len(*events))
		}
	})
}

func TestStepsAndProgressOutlastTheTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		requests := 0
		page := func(ctx context.Context) error {
			for range 10 {
				time.Sleep(timeout / 5)
				retry.Progress(ctx)
			}
			if requests++; requests%3 == 0 {
				return errBusy
			}
			return ctx.Err()
		}
		store, events := wrap(scripted{call: func(ctx context.Context) (err error) {
			for range 9 {
				err = errors.Join(err, retry.Step(ctx, page))
			}
			return err
		}})
		if _, err := store.List(t.Context(), "/"); err != nil || requests != 13 || len(*events) != 13 {
			t.Errorf("got %v after %d requests and %d events", err, requests, len(*events))
		}
	})
}

// An observer would take an event with no error for an answer, and so for the
// end of an outage.
func TestACancelledAttemptIsNotReportedAsAnAnswer(t *testing.T) {
	stat := func(ctx context.Context, s remote.Store) error { _, err := s.Stat(ctx, "/"); return err }
	read := func(ctx context.Context, s remote.Store) error { _, err := readAll(ctx, s); return err }
	stallsAfter := func(n int) scripted {
		return scripted{read: func(ctx context.Context, rest string) io.Reader {
			return io.MultiReader(strings.NewReader(rest[:n]), stalled(ctx))
		}}
	}
	for name, tc := range map[string]struct {
		store scripted
		call  func(context.Context, remote.Store) error
		want  []retry.Event
	}{
		"stat":               {scripted{call: hang}, stat, nil},
		"step":               {scripted{call: func(ctx context.Context) error { return retry.Step(ctx, hang) }}, stat, nil},
		"read of no bytes":   {stallsAfter(0), read, nil},
		"read of some bytes": {stallsAfter(3), read, []retry.Event{{Op: "read", Bytes: 3, Err: context.DeadlineExceeded}}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithTimeout(t.Context(), time.Second)
				defer cancel()
				store, events := wrap(tc.store)
				if err := tc.call(ctx, store); !errors.Is(err, context.DeadlineExceeded) || !slices.Equal(*events, tc.want) {
					t.Errorf("got %v and events %v; want events %v", err, *events, tc.want)
				}
			})
		})
	}
}
