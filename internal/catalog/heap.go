package catalog

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
)

// parseHeadroom is how far the heap may grow during a large parse before the collector
// works harder. It would otherwise let the heap reach twice what is in use.
const parseHeadroom = 1 << 30

// heapLimit is the runtime's soft limit, which is one for the whole process.
var heapLimit struct {
	sync.Mutex
	holders int
	// usual is the process's own limit, which is never raised.
	usual int64
}

// limitHeap collects what the parse before has left, and bounds the heap until release.
func limitHeap() (release func()) {
	runtime.GC()
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	heapLimit.Lock()
	defer heapLimit.Unlock()
	if heapLimit.holders++; heapLimit.holders == 1 {
		heapLimit.usual = debug.SetMemoryLimit(-1)
	}
	debug.SetMemoryLimit(min(heapLimit.usual, int64(live[0].Value.Uint64())+parseHeadroom))
	return func() {
		heapLimit.Lock()
		defer heapLimit.Unlock()
		if heapLimit.holders--; heapLimit.holders == 0 {
			debug.SetMemoryLimit(heapLimit.usual)
		}
	}
}
