package remote_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"ndfs/internal/testkit"
	"ndfs/internal/testkit/minio"
	"ndfs/internal/testkit/proxy"
)

// manyKeys answers listings of a folder of empty objects. MinIO would take
// minutes to store so many, and its own time to list them would hide the daemon's.
type manyKeys []string

func (keys manyKeys) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	prefix := query.Get("prefix")
	limit, _ := strconv.Atoi(query.Get("max-keys"))
	next, _ := slices.BinarySearch(keys, max(prefix, query.Get("continuation-token")))
	more := func() bool { return next < len(keys) && strings.HasPrefix(keys[next], prefix) }
	page := []byte("<ListBucketResult><Name>bucket</Name>")
	for ; more() && limit > 0; next, limit = next+1, limit-1 {
		page = fmt.Appendf(page, `<Contents><Key>%s</Key><LastModified>2020-01-01T00:00:00.000Z</LastModified>`+
			`<ETag>"%032x"</ETag><Size>0</Size></Contents>`, keys[next], next)
	}
	if more() {
		page = fmt.Appendf(page, "<IsTruncated>true</IsTruncated><NextContinuationToken>%s</NextContinuationToken>", keys[next])
	}
	_, _ = w.Write(append(page, "</ListBucketResult>"...))
}

// longListing returns a contender that mounts a prefix and runs ls -l in it.
func longListing(b *testing.B, objects int, memory *float64) func() time.Duration {
	keys := make(manyKeys, objects)
	for i := range keys {
		keys[i] = fmt.Sprintf("step-%07d.%s", i, []string{"params", "json"}[i%2])
	}
	web := httptest.NewServer(keys)
	b.Cleanup(web.Close)
	link := proxy.HTTP(b, web.Listener.Addr().String())
	link.Set(proxy.Faults{Latency: roundTrip})
	s := &site{t: b, url: "s3://bucket", env: (&minio.Server{AccessKey: "any", SecretKey: "any"}).EnvVia(link.URL())}
	return func() time.Duration {
		return testkit.Timed(func() {
			s.cold(func(m *testkit.Mounted) {
				*memory = max(*memory, peakMemory(b, m, func() {
					if lines := strings.Count(testkit.Output(b, testkit.Command(b, "ls", "-lnU", m.Dir)), "step-"); lines != objects {
						b.Errorf("listed %d objects of %d", lines, objects)
					}
				}))
			})
		})
	}
}

func BenchmarkScalePrefix(b *testing.B) {
	const what = "mount and ls -l of a prefix (scripted server)"
	var small, big float64
	medians := testkit.InTurns(rounds, longListing(b, 10_000, &small), longListing(b, 100_000, &big))
	testkit.Figure(what+", 100,000 objects: seconds", medians[1])
	testkit.AtMost(what+", 100,000 objects: anonymous memory, MiB", big, memoryLimit)
	testkit.AtMost(what+", 100,000 objects against 10,000: time", medians[1]/medians[0], 10)
	testkit.AtMost(what+", 100,000 objects against 10,000: memory", big/small, 10)
}
