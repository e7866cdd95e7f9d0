package memo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestResultsThatAreTakenInTurnStay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const shards = 30
		table, computed := NewTable(t.Context(), 1<<30, nil), 0
		for turn := range 10 * shards {
			if _, err := Get(t.Context(), table, fmt.Sprint(turn%shards), func(context.Context) (int, int64, error) {
				computed++
				return 0, coldBytes / 8, nil
			}); err != nil {
				t.Fatal(err)
			}
		}
		time.Sleep(2 * hotLife)
		if _, kept := table.get("0"); computed > 2*shards || kept {
			t.Errorf("%d results were computed %d times; kept when idle: %t", shards, computed, kept)
		}
	})
}

func TestOnlyPermanentErrorsAreRemembered(t *testing.T) {
	table := NewTable(t.Context(), 1<<30, func(err error) bool { return errors.Is(err, io.EOF) })
	for cause, want := range map[error]int{io.EOF: 1, io.ErrClosedPipe: 3} {
		computed := 0
		for range 3 {
			if _, err := Get(t.Context(), table, cause.Error(), func(context.Context) (int, int64, error) {
				computed++
				return 0, 0, cause
			}); !errors.Is(err, cause) {
				t.Errorf("got %v, want %v", err, cause)
			}
		}
		if computed != want {
			t.Errorf("%v: computed %d times, want %d", cause, computed, want)
		}
	}
}

func TestAPanicBecomesAnError(t *testing.T) {
	_, err := new(Group[int]).Join("", func() (int, error) { panic("bad header") }).Wait(t.Context())
	if err == nil || !strings.Contains(err.Error(), "bad header") {
		t.Errorf("got %v", err)
	}
}

func TestLargeResultsGiveWayToNewerOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for bytes, want := range map[int64]string{300 << 20: "567", 2 << 30: "67"} {
			table, kept := NewTable(t.Context(), 1<<30, nil), ""
			for key := range 8 {
				table.put(fmt.Sprint(key), result{}, bytes)
				time.Sleep(time.Second)
			}
			for key := range 8 {
				if _, ok := table.get(fmt.Sprint(key)); ok {
					kept += fmt.Sprint(key)
				}
			}
			if kept != want {
				t.Errorf("of results of %d bytes, %s are kept, want %s", bytes, kept, want)
			}
		}
	})
}

func TestUnusedResultsDoNotPileUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		table := NewTable(t.Context(), 1<<30, nil)
		table.put("used", result{}, 1)
		for version := range 100 {
			table.put(fmt.Sprint(version), result{}, 1)
			if _, kept := table.get("used"); !kept {
				t.Fatal("a result that is in use was dropped")
			}
			time.Sleep(time.Minute)
		}
		if cold, seen := table.cold.values.Len(), table.seen.values.Len(); cold > 10 || seen > 10 {
			t.Errorf("%d results and %d keys are kept", cold, seen)
		}
	})
}
