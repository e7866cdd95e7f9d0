package lights3_test

import (
	"io"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"ndfs/internal/testkit"
	"ndfs/internal/testkit/lights3"
)

const digits = "0123456789"

func serve(t *testing.T, content string, keys ...string) (s *lights3.Server, dir string) {
	dir = t.TempDir()
	for _, key := range keys {
		testkit.WriteFile(t, filepath.Join(dir, key), []byte(content))
	}
	s = lights3.Start(t, dir)
	s.Set(lights3.Link{})
	return s, dir
}

func get(t *testing.T, s *lights3.Server, key string, header http.Header) (status int, body, etag string) {
	request, err := http.NewRequest(http.MethodGet, s.Endpoint()+"/"+lights3.Bucket+"/"+key, nil)
	testkit.Must(t, err)
	request.Header = header
	reply, err := http.DefaultClient.Do(request)
	testkit.Must(t, err)
	defer reply.Body.Close()
	data, err := io.ReadAll(reply.Body)
	testkit.Must(t, err)
	return reply.StatusCode, string(data), reply.Header.Get("ETag")
}

func TestRanges(t *testing.T) {
	s, _ := serve(t, digits, "d/a")
	for _, tc := range []struct {
		key, span string
		status    int
		body      string
	}{
		{"d/a", "", 200, digits},
		{"d/a", "bytes=2-4", 206, "234"},
		{"d/a", "bytes=7-", 206, "789"},
		{"d/a", "bytes=8-99", 206, "89"},
		{"d/a", "bytes=-1", 206, "9"},
		{"d/a", "bytes=10-", 416, "InvalidRange"},
		{"d", "", 404, "NoSuchKey"},
		{"d/b", "", 404, "NoSuchKey"},
	} {
		status, body, _ := get(t, s, tc.key, http.Header{"Range": {tc.span}})
		if status != tc.status || body != tc.body && !strings.Contains(body, "<Code>"+tc.body+"</Code>") {
			t.Errorf("%s, %q: %d %q", tc.key, tc.span, status, body)
		}
	}
}

func TestAReplacedObjectFailsIfMatch(t *testing.T) {
	s, dir := serve(t, digits, "a")
	_, _, etag := get(t, s, "a", nil)
	before, _, _ := get(t, s, "a", http.Header{"If-Match": {etag}})
	testkit.WriteFile(t, filepath.Join(dir, "a"), []byte(digits))
	after, _, _ := get(t, s, "a", http.Header{"If-Match": {etag}})
	if before != http.StatusOK || after != http.StatusPreconditionFailed {
		t.Errorf("status %d before and %d after", before, after)
	}
}

func TestListings(t *testing.T) {
	s, _ := serve(t, digits, "a/1", "a/b/2", "a/b/3", "a/c", "a-z", "b")
	client := clientOf(s)
	for _, tc := range []struct{ prefix, delimiter, after, want string }{
		{"", "", "", "a-z a/1 a/b/2 a/b/3 a/c b"},
		{"", "/", "", "a-z a/ b"},
		{"a/", "/", "", "a/1 a/b/ a/c"},
		{"a/b", "/", "", "a/b/"},
		{"a/", "", "a/b/2", "a/b/3 a/c"},
		{"none/", "/", "", ""},
	} {
		s.Reset()
		var names []string
		pages := s3.NewListObjectsV2Paginator(client, &s3.ListObjectsV2Input{
			Bucket: aws.String(lights3.Bucket), Prefix: &tc.prefix, Delimiter: &tc.delimiter, StartAfter: &tc.after, MaxKeys: aws.Int32(1),
		})
		for pages.HasMorePages() {
			page, err := pages.NextPage(t.Context())
			testkit.Must(t, err)
			for _, object := range page.Contents {
				names = append(names, *object.Key)
			}
			for _, folder := range page.CommonPrefixes {
				names = append(names, *folder.Prefix)
			}
		}
		if !slices.Equal(names, strings.Fields(tc.want)) || s.Counts().Listings != int64(max(1, len(names))) {
			t.Errorf("%+v: %q in %d listings", tc, names, s.Counts().Listings)
		}
	}
}

func TestTheLinkDelaysAndIsCounted(t *testing.T) {
	const readers, size = 4, 1_000_000
	s, _ := serve(t, strings.Repeat("x", size), "a")
	s.Set(lights3.Link{Latency: 500 * time.Millisecond, Bandwidth: 2 * size})
	var all sync.WaitGroup
	for range readers {
		all.Go(func() {
			if took := testkit.Timed(func() { get(t, s, "a", nil) }); took < time.Second {
				t.Errorf("a GET took only %s", took)
			}
		})
	}
	all.Wait()
	if got, want := s.Counts(), (lights3.Counts{Requests: readers, Gets: readers, Bytes: readers * size, PeakGets: readers}); got != want {
		t.Errorf("the counts are %+v, want %+v", got, want)
	}
}
