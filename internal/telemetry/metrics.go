package telemetry

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

const namespace = "ndfs"

// Metrics counts a daemon's work. No label holds the name of a file or tensor.
type Metrics struct {
	registry *prometheus.Registry
	latency  *prometheus.HistogramVec
	failures *prometheus.CounterVec

	operations, failed, served atomic.Int64
}

// Totals are the counts that the status shows.
type Totals struct {
	Operations  int64 `json:"operations"`
	Errors      int64 `json:"errors"`
	ServedBytes int64 `json:"served_bytes"`
}

// NewMetrics returns metrics that nobody sees until Listen.
func NewMetrics() *Metrics {
	m := &Metrics{registry: prometheus.NewRegistry()}
	factory := promauto.With(m.registry)
	m.latency = factory.NewHistogramVec(prometheus.HistogramOpts{
		Namespace: namespace, Name: "operation_duration_seconds", Help: "How long operations took, and so how many there were.",
		Buckets: prometheus.ExponentialBuckets(16e-6, 4, 12),
	}, []string{"op"})
	m.failures = factory.NewCounterVec(prometheus.CounterOpts{
		Namespace: namespace, Name: "operation_errors_total", Help: "Operations that failed, other than for a name that does not exist.",
	}, []string{"op"})
	m.failures.WithLabelValues("read") // so that an alert has a series before the first error
	m.Counter("served_bytes_total", "Bytes handed to the kernel. Its own cache and passthrough serve more.", m.served.Load)
	return m
}

// Observe counts an operation.
func (m *Metrics) Observe(op string, took time.Duration, bytes int64, failed bool) {
	m.latency.WithLabelValues(op).Observe(took.Seconds())
	m.operations.Add(1)
	m.served.Add(bytes)
	if failed {
		m.failed.Add(1)
		m.failures.WithLabelValues(op).Inc()
	}
}

// Totals returns the counts so far.
func (m *Metrics) Totals() Totals {
	return Totals{m.operations.Load(), m.failed.Load(), m.served.Load()}
}

// Counter publishes a figure that is kept elsewhere and only grows.
func (m *Metrics) Counter(name, help string, read func() int64) {
	opts := prometheus.CounterOpts{Namespace: namespace, Name: name, Help: help}
	promauto.With(m.registry).NewCounterFunc(opts, func() float64 { return float64(read()) })
}

// Gauge publishes a figure that is kept elsewhere.
func (m *Metrics) Gauge(name, help string, read func() int64) {
	opts := prometheus.GaugeOpts{Namespace: namespace, Name: name, Help: help}
	promauto.With(m.registry).NewGaugeFunc(opts, func() float64 { return float64(read()) })
}

// Listen serves /metrics until it is closed, and returns the address that it got.
func (m *Metrics) Listen(address string) (io.Closer, string, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, "", fmt.Errorf("cannot serve metrics: %w", err)
	}
	m.registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	routes := http.NewServeMux()
	routes.Handle("GET /metrics", promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{}))
	server := &http.Server{Handler: routes, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 5 * time.Minute}
	go server.Serve(listener) //nolint:errcheck // it ends with Close
	return server, listener.Addr().String(), nil
}
