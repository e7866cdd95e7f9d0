package daemon

import (
	"errors"
	"io"
	"net"
	"sync"
	"syscall"
	"time"
)

// The tries for an address that the predecessor holds begin at firstPause apart, and slow
// down to lastPause. The start waits for those within addressWait.
const (
	firstPause  = time.Millisecond
	lastPause   = time.Second
	addressWait = 300 * time.Millisecond
)

// serveMetrics publishes the figures of the store, the cache and the GPUs, beside
// the counts of operations.
func (d *daemon) serveMetrics() error {
	m, store, blocks := d.metrics, d.catalog.StoreStats, d.resolver.Cache().Stats
	m.Counter("fetched_bytes_total", "Bytes fetched from the store.", func() int64 { return store().FetchedBytes })
	m.Counter("store_requests_total", "Requests made of the store.", func() int64 { return store().Requests })
	m.Counter("store_retries_total", "Requests that followed a failed one.", func() int64 { return store().Retries })
	m.Counter("store_failures_total", "Requests that the store did not answer.", func() int64 { return store().Failures })
	m.Gauge("store_up", "0 during an outage of the store, and else 1.", func() int64 {
		if store().UnavailableSince.IsZero() {
			return 1
		}
		return 0
	})
	m.Gauge("cache_bytes", "Disk space in the cache directory, for all who use it.", func() int64 { return blocks().Bytes })
	m.Gauge("cache_limit_bytes", "The bound on that space.", func() int64 { return blocks().Limit })
	m.Counter("cache_hits_total", "Reads that found their bytes in the cache.", func() int64 { return blocks().Hits })
	m.Counter("cache_misses_total", "Reads that waited for a fetch.", func() int64 { return blocks().Misses })
	m.Counter("cache_bypasses_total", "Writes to the cache that found no room, or failed.", func() int64 { return blocks().Bypassed })
	m.Counter("cache_uncached_bytes_total", "Bytes that were fetched and not kept, because the disk was full, failing or too slow.", func() int64 { return blocks().UncachedBytes })
	m.Gauge("staged_bytes", "GPU memory that staged tensors take, on all devices.", func() (total int64) {
		for _, staged := range d.staged() {
			total += staged.Bytes
		}
		return total
	})
	if d.spool != nil {
		m.Gauge("kept_files", "Saves that the store did not take, which wait for ndfs push.", func() int64 { return int64(len(d.spool.Status().Kept)) })
	}
	server, address, err := m.Listen(d.opts.MetricsAddr)
	if errors.Is(err, syscall.EADDRINUSE) && portOf(d.opts.MetricsAddr) == portOf(d.old.MetricsAddr) {
		address, err = d.opts.MetricsAddr, nil // inheritMetrics listens
	}
	if err == nil {
		d.metricsServer = &metricsServer{server: server}
		d.closers, d.fixed.MetricsAddr = append(d.closers, d.metricsServer.close), address
	}
	return err
}

func portOf(address string) string {
	_, port, _ := net.SplitHostPort(address)
	return port
}

// inheritMetrics listens at the predecessor's address once that is free. A daemon frees
// it when it sees that it has been replaced, but one of the first release only when it ends.
func (d *daemon) inheritMetrics() {
	if d.metricsServer == nil {
		return
	}
	settled := make(chan struct{})
	go func() {
		defer close(settled)
		for pause := firstPause; !d.metricsServer.settle(d); pause = min(pause*3/2, lastPause) {
			time.Sleep(pause)
		}
	}()
	select {
	case <-settled:
	case <-time.After(addressWait):
		d.log.Warn("the metrics' address is still in use, and will be served once it is free", "address", d.opts.MetricsAddr)
	}
}

// metricsServer may be closed before it has begun to listen.
type metricsServer struct {
	mu     sync.Mutex
	server io.Closer
	closed bool
}

// settle tries to listen, and returns false if it should be called again.
func (s *metricsServer) settle(d *daemon) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.server == nil && !s.closed {
		s.server, _, _ = d.metrics.Listen(d.opts.MetricsAddr)
	}
	return s.server != nil || s.closed
}

func (s *metricsServer) close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	server := s.server
	if s.server, s.closed = nil, true; server == nil {
		return nil
	}
	return server.Close()
}
