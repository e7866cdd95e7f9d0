package catalog

import (
	"context"
	"encoding/binary"
	"fmt"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
	"weak"

	"ndfs/internal/cache"
	"ndfs/internal/memo"
	"ndfs/internal/testkit"
	"ndfs/remote/local"
)

func localCatalog(t *testing.T) *Catalog {
	c := New(local.Store{}, cache.New(t.TempDir(), 1<<20), Options{Timeout: time.Second})
	t.Cleanup(func() { testkit.Must(t, c.Close()) })
	return c
}

// writeShard writes a safetensors file of one tensor, whose header has more than size bytes.
func writeShard(t *testing.T, path, tensor string, size int) {
	header := fmt.Sprintf(`{"__metadata__":{"notes":"%s"},%q:{"dtype":"U8","shape":[1],"data_offsets":[0,1]}}`, strings.Repeat("x", size), tensor)
	testkit.WriteFile(t, path, append(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header+"\x00"...))
}

// shrinkRooms lets small files stand in for large ones.
func shrinkRooms(t *testing.T) {
	parseRoom[0].maxBytes, parseRoom[1].maxBytes = 10<<10, 20<<10
	joinRoom[0].maxBytes, joinRoom[1].maxBytes = 10<<10, 20<<10
	t.Cleanup(func() { parseRoom, joinRoom = newRoom(), newRoom() })
}

func TestLargeParsesTakeTurns(t *testing.T) {
	c := localCatalog(t)
	for bytes, turns := range map[int64]int64{10 << 20: 4, 100 << 20: 1} {
		var parses sync.WaitGroup
		var running atomic.Int64
		for i := range 16 {
			parses.Go(func() {
				got, err := inRoom(t.Context(), c, parseRoom, "/", func(m *meter) (int, error) {
					for range 10 {
						if m.WillHold(bytes/10) != nil {
							return -1, nil // as a parser would that took it for the end
						}
					}
					defer running.Add(-1)
					if running.Add(1) > turns {
						t.Errorf("more than %d parses of %d bytes at once", turns, bytes)
					}
					time.Sleep(time.Millisecond)
					return i, nil
				})
				if got != i || err != nil {
					t.Errorf("parse %d gives %d, %v", i, got, err)
				}
			})
		}
		parses.Wait()
	}
}

func TestOnlyALargeHeaderWaitsForATurn(t *testing.T) {
	shrinkRooms(t)
	c, dir := localCatalog(t), t.TempDir()
	writeShard(t, dir+"/small", "a", 100)
	writeShard(t, dir+"/large", "a", 50<<10)
	parseRoom[2].turns <- struct{}{}
	large := make(chan error)
	go func() {
		_, err := c.Index(t.Context(), dir+"/large")
		large <- err
	}()
	_, err := c.Index(t.Context(), dir+"/small")
	testkit.Must(t, err)
	select {
	case err := <-large:
		t.Fatalf("the large header was parsed out of turn: %v", err)
	case <-time.After(100 * time.Millisecond):
	}
	<-parseRoom[2].turns
	testkit.Must(t, <-large)
}

func TestSetsOfLargeShardsAreAllJoined(t *testing.T) {
	shrinkRooms(t)
	const sets, shards = 8, 6
	c, dir := localCatalog(t), t.TempDir()
	for set := range sets {
		var weights []string
		for shard := range shards {
			name := fmt.Sprintf("%d-%d.safetensors", set, shard)
			writeShard(t, filepath.Join(dir, name), fmt.Sprint(shard), 50<<10)
			weights = append(weights, fmt.Sprintf(`"%d":%q`, shard, name))
		}
		manifest := `{"weight_map":{` + strings.Join(weights, ",") + "}}" + strings.Repeat(" ", 50<<10)
		testkit.WriteFile(t, fmt.Sprintf("%s/%d.index.json", dir, set), []byte(manifest))
	}
	var joins sync.WaitGroup
	for set := range sets {
		joins.Go(func() {
			if ix, err := c.SetIndex(t.Context(), fmt.Sprintf("%s/%d.index.json", dir, set)); err != nil || len(ix.Tensors) != shards {
				t.Errorf("set %d: %v", set, err)
			}
		})
	}
	joins.Wait()
}

// Two kept indexes and a parse would be the daemon's peak.
func TestALargeParseFindsTheResultsBeforeItShrunk(t *testing.T) {
	for _, queued := range []bool{false, true} {
		c := localCatalog(t)
		var results []weak.Pointer[[64]byte] // guarded by the turn
		var parses sync.WaitGroup
		for i := range 6 {
			parses.Go(func() {
				_, err := memo.Get(t.Context(), c.results, fmt.Sprint(i), func(ctx context.Context) (*[64]byte, int64, error) {
					result, err := inRoom(ctx, c, parseRoom, "/", func(m *meter) (*[64]byte, error) {
						if err := m.WillHold(100 << 20); err != nil {
							return nil, err
						}
						time.Sleep(20 * time.Millisecond)
						runtime.GC()
						if results = slices.DeleteFunc(results, func(p weak.Pointer[[64]byte]) bool { return p.Value() == nil }); len(results) > 1 {
							t.Errorf("queued=%t: %d results are in memory during a parse", queued, len(results))
						}
						result := new([64]byte)
						results = append(results, weak.Make(result))
						return result, nil
					})
					time.Sleep(10 * time.Millisecond) // the next in line must wait for this too
					return result, hotIndexBytes * 3 / 5, err
				})
				if err != nil {
					t.Error(err)
				}
			})
			if !queued {
				parses.Wait()
			}
		}
		parses.Wait()
	}
}

func TestTheHeapIsLimitedOnlyDuringALargeParse(t *testing.T) {
	c, usual := localCatalog(t), debug.SetMemoryLimit(-1)
	during, err := inRoom(t.Context(), c, joinRoom, "/", func(join *meter) (int64, error) {
		testkit.Must(t, join.WillHold(100<<20))
		_, err := inRoom(t.Context(), c, parseRoom, "/", func(m *meter) (int, error) { return 0, m.WillHold(100 << 20) })
		return debug.SetMemoryLimit(-1), err
	})
	if after := debug.SetMemoryLimit(-1); err != nil || during > 2*parseHeadroom || after != usual {
		t.Errorf("the limit went from %d to %d and then %d: %v", usual, during, after, err)
	}
}
