package s3_test

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	awss3 "github.com/aws/aws-sdk-go-v2/service/s3"

	"ndfs/internal/testkit"
	"ndfs/internal/testkit/minio"
	"ndfs/internal/testkit/proxy"
	"ndfs/internal/testkit/storetest"
	"ndfs/remote"
	"ndfs/remote/s3"
)

// inParts is the size of an object that is copied in two parts.
const inParts = 32<<20 + 5

func openEditor(t *testing.T, bucket *minio.Bucket) remote.Editor {
	return open(t, bucket.Name, s3.Options{}, 0).(remote.Editor)
}

func TestEditsOutliveLostReplies(t *testing.T) {
	bucket := minio.NewBucket(t)
	link := behindProxy(t, bucket)
	// Each change loses its first reply, except the start of an upload, which would leave an empty one.
	var seen sync.Map
	link.Set(proxy.Faults{LoseEvery: 1, Only: func(r *http.Request) bool {
		if r.Method == http.MethodGet || r.Method == http.MethodHead || r.URL.Query().Has("uploads") {
			return false
		}
		_, again := seen.LoadOrStore(r.Method+r.RequestURI+r.Header.Get("X-Amz-Copy-Source-If-Match"), true)
		return !again
	}})
	storetest.RunEdits(t, fixture(t, bucket))
	if counts := link.Counts(); counts.Lost < 25 {
		t.Errorf("too few faults: %+v", counts)
	}
}

func TestFolderMarkers(t *testing.T) {
	bucket := minio.NewBucket(t)
	link := behindProxy(t, bucket)
	store := openEditor(t, bucket)
	for _, key := range []string{"a/", "a/empty/", "a/file", "b/", "c/", "d/", "d/inner/"} {
		bucket.Put(t, key, nil)
	}
	var mu sync.Mutex
	var methods []string
	link.Set(proxy.Faults{Only: func(r *http.Request) bool {
		mu.Lock()
		defer mu.Unlock()
		if r.Method == http.MethodPut || r.Method == http.MethodDelete {
			methods = append(methods, r.Method)
		}
		return false
	}})
	testkit.Must(t, store.Rename(t.Context(), "/a", "/b"))
	mu.Lock()
	if got := fmt.Sprint(methods); got != "[PUT PUT PUT DELETE DELETE DELETE]" {
		t.Errorf("the requests were %s", got)
	}
	mu.Unlock()
	testkit.Must(t, store.Remove(t.Context(), "/c"))
	if err := store.Remove(t.Context(), "/d"); !errors.Is(err, syscall.ENOTEMPTY) {
		t.Errorf("removing a folder that holds a marker gives %v", err)
	}
	if keys := bucket.Keys(t); !slices.Equal(keys, []string{"b/", "b/empty/", "b/file", "d/", "d/inner/"}) {
		t.Errorf("the bucket holds %q", keys)
	}
}

func TestACopyKeepsMetadataAndRecordsItsUpload(t *testing.T) {
	bucket := minio.NewBucket(t)
	behindProxy(t, bucket)
	for size, uploads := range map[int]int{5: 0, inParts: 1} {
		_, err := bucket.Client.PutObject(t.Context(), &awss3.PutObjectInput{
			Bucket: &bucket.Name, Key: new("a"), Body: bytes.NewReader(make([]byte, size)),
			ContentType: new("text/x-test"), Metadata: map[string]string{"run": "42"}, StorageClass: "REDUCED_REDUNDANCY",
		})
		testkit.Must(t, err)
		var leftovers []remote.Leftover
		ctx := remote.WithLeftovers(t.Context(), func(l remote.Leftover) error { leftovers = append(leftovers, l); return nil })
		testkit.Must(t, openEditor(t, bucket).Rename(ctx, "/a", "/b"))
		head, err := bucket.Client.HeadObject(t.Context(), &awss3.HeadObjectInput{Bucket: &bucket.Name, Key: new("b")})
		testkit.Must(t, err)
		if *head.ContentType != "text/x-test" || head.Metadata["run"] != "42" || head.StorageClass != "REDUCED_REDUNDANCY" || len(leftovers) != uploads {
			t.Errorf("%d bytes: got %q, %v, %q, and recorded %v", size, *head.ContentType, head.Metadata, head.StorageClass, leftovers)
		}
	}
}

// once runs do before the first request that matches.
func once(matches func(*http.Request) bool, do func()) proxy.Faults {
	do = sync.OnceFunc(do)
	return proxy.Faults{Only: func(r *http.Request) bool {
		if matches(r) {
			do()
		}
		return false
	}}
}

func TestASourceThatIsReplacedDuringARename(t *testing.T) {
	bucket := minio.NewBucket(t)
	link := behindProxy(t, bucket)
	store := openEditor(t, bucket)
	bucket.Put(t, "dir/other", nil)
	for _, size := range []int{5, inParts} {
		bucket.Put(t, "dir/a", make([]byte, size))
		next := storetest.Noise(1, size)
		link.Set(once(func(r *http.Request) bool { return r.Method == http.MethodPut }, func() { bucket.Put(t, "dir/a", next) }))
		err := store.Rename(t.Context(), "/dir", "/new")
		if keys := bucket.Keys(t); !errors.Is(err, remote.ErrChanged) || !slices.Equal(keys, []string{"dir/a", "dir/other"}) || bucket.Uploads(t, "new/a") > 0 {
			t.Errorf("%d bytes: got %v, and the keys %q", size, err, keys)
		}
	}
	// What was written after the copy is not the rename's to delete.
	bucket.Put(t, "a", []byte("first"))
	var copied atomic.Bool
	link.Set(once(func(r *http.Request) bool {
		if r.Method == http.MethodPut {
			copied.Store(true)
		}
		return r.Method != http.MethodPut && copied.Load()
	}, func() { bucket.Put(t, "a", []byte("second")) }))
	testkit.Must(t, store.Rename(t.Context(), "/a", "/b"))
	if a, b := bucket.Get(t, "a"), bucket.Get(t, "b"); string(a) != "second" || string(b) != "first" {
		t.Errorf("a holds %q, and b %q", a, b)
	}
}

// The ranks of a job may each rename the same folder, through mounts of their own.
func TestTheLoserOfTwoRenamesLeavesTheWinnersFiles(t *testing.T) {
	bucket := minio.NewBucket(t)
	link := behindProxy(t, bucket)
	winner, loser := openEditor(t, bucket), openEditor(t, bucket)
	bucket.Put(t, "old/a", []byte("a"))
	bucket.Put(t, "old/b", []byte("b"))
	bucket.Put(t, "old/c", []byte("c"))
	// The loser copies a and c, and is held before b. Meanwhile the winner copies b and deletes all.
	var held atomic.Bool
	link.Set(proxy.Faults{Only: func(r *http.Request) bool {
		if r.Method == http.MethodPut && strings.HasSuffix(r.URL.Path, "/new/b") && !held.Swap(true) {
			for deadline := time.Now().Add(10 * time.Second); len(bucket.Keys(t)) < 5 && time.Now().Before(deadline); {
				time.Sleep(10 * time.Millisecond)
			}
			bucket.Put(t, "new/b", []byte("b"))
			for _, name := range []string{"/old/a", "/old/b", "/old/c"} {
				if err := winner.Remove(t.Context(), name); err != nil {
					t.Error(err)
				}
			}
		}
		return false
	}})
	err := loser.Rename(t.Context(), "/old", "/new")
	if keys := bucket.Keys(t); !errors.Is(err, remote.ErrChanged) || !slices.Equal(keys, []string{"new/a", "new/b", "new/c"}) {
		t.Errorf("got %v, and the keys %q", err, keys)
	}
}
