package daemon

import (
	"log/slog"
	"net"
	"net/http"
	"testing"

	"ndfs/internal/stores"
	"ndfs/internal/telemetry"
	"ndfs/internal/testkit"
)

// A daemon of the first release does not see that it has been replaced.
func TestAnAddressThatThePredecessorKeepsIsServedLater(t *testing.T) {
	held, err := net.Listen("tcp", "127.0.0.1:0")
	testkit.Must(t, err)
	defer held.Close()
	address, dir := held.Addr().String(), t.TempDir()
	source, err := stores.Parse(dir)
	testkit.Must(t, err)
	opts := Options{Socket: dir + "/socket", MetricsAddr: address, Log: telemetry.LogOptions{Handler: slog.DiscardHandler}}
	opts.CacheDir = t.TempDir()
	opts.Options, err = opts.Complete()
	testkit.Must(t, err)
	d, err := start(t.Context(), source, "", predecessor{holdings: holdings{MetricsAddr: address}}, opts)
	testkit.Must(t, err)
	defer d.close()
	if d.inheritMetrics(); len(d.problems.Recent()) != 1 {
		t.Errorf("want one warning: %+v", d.problems.Recent())
	}
	testkit.Must(t, held.Close())
	testkit.Eventually(t, "the metrics", func() bool {
		reply, err := http.Get("http://" + address + "/metrics")
		return err == nil && reply.Body.Close() == nil && reply.StatusCode == http.StatusOK
	})
}
