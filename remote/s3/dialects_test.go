package s3

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"

	"ndfs/internal/testkit"
	"ndfs/internal/testkit/minio"
	"ndfs/internal/testkit/server"
	"ndfs/internal/testkit/storetest"
	"ndfs/remote"
	"ndfs/remote/retry"
)

// These tests put a script in front of MinIO, which plays what other stores do differently.

const (
	small   = 10
	inParts = minPartSize + 5
)

// dialect is a bucket of MinIO, and the script's way to reach it.
type dialect struct {
	*minio.Bucket
	t *testing.T
}

func newDialect(t *testing.T) dialect { return dialect{minio.NewBucket(t), t} }

// pass leaves it to MinIO to check the client's signature.
func (d dialect) pass(w http.ResponseWriter, r *http.Request) {
	(&httputil.ReverseProxy{
		Rewrite:      func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", d.Addr },
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) },
	}).ServeHTTP(w, r)
}

// passAs signs a request anew, after it has replaced the start of its path and of its
// copy's source with MinIO's bucket.
func (d dialect) passAs(w http.ResponseWriter, r *http.Request, path, source string) {
	r.URL.Path, r.URL.RawPath, r.Host = "/"+d.Name+strings.TrimPrefix(r.URL.Path, path), "", d.Addr
	if from := r.Header.Get("X-Amz-Copy-Source"); from != "" {
		key, ok := strings.CutPrefix(from, source+"/")
		if !ok {
			refuse(w, http.StatusBadRequest, "InvalidArgument", "")
			return
		}
		r.Header.Set("X-Amz-Copy-Source", d.Name+"/"+key)
	}
	r.Header.Del("Content-Length")
	err := v4.NewSigner().SignHTTP(r.Context(), aws.Credentials{AccessKeyID: d.AccessKey, SecretAccessKey: d.SecretKey}, r,
		r.Header.Get("X-Amz-Content-Sha256"), "s3", "us-east-1", time.Now())
	if err != nil {
		d.t.Error(err)
	}
	d.pass(w, r)
}

// open returns a store whose every connection goes to the script, whatever its host.
func (d dialect) open(bucket string, timeout time.Duration, script http.HandlerFunc) remote.Store {
	web := httptest.NewServer(script)
	d.t.Cleanup(web.Close)
	endpoint := web.URL
	if strings.HasPrefix(bucket, "arn:") {
		endpoint = strings.Replace(endpoint, "127.0.0.1", "localhost", 1) // to have names beneath it
	}
	server.Setenv(d.t, d.EnvVia(endpoint))
	opened, err := New(d.t.Context(), bucket, Options{})
	testkit.Must(d.t, err)
	d.t.Cleanup(func() { opened.Close() })
	base := opened.(*store).session.Load().http.Transport.(transport)
	base.Proxy, base.DialContext = nil, func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, web.Listener.Addr().String())
	}
	return retry.Wrap(opened, retry.Options{Timeout: timeout})
}

// exercise saves, renames, reads and removes a file of each size.
func (d dialect) exercise(store remote.Store, sizes ...int) {
	d.t.Helper()
	ctx := d.t.Context()
	for _, size := range sizes {
		data := storetest.Noise(0, size)
		testkit.Must(d.t, storetest.Write(ctx, d.t, store, "/dir/a", data, false).Commit())
		testkit.Must(d.t, store.(remote.Editor).Rename(ctx, "/dir/a", "/dir/b"))
		storetest.Holds(d.t, store, "/dir/b", data)
		if !bytes.Equal(d.Get(d.t, "dir/b"), data) {
			d.t.Errorf("the bucket has other bytes than the %d saved", size)
		}
		testkit.Must(d.t, store.(remote.Editor).Remove(ctx, "/dir/b"))
	}
	if keys, uploads := d.Keys(d.t), d.Uploads(d.t, "dir/a")+d.Uploads(d.t, "dir/b"); len(keys)+uploads > 0 {
		d.t.Errorf("left %q and %d uploads", keys, uploads)
	}
}

func refuse(w http.ResponseWriter, status int, code, more string) {
	w.WriteHeader(status)
	fmt.Fprintf(w, "<Error><Code>%s</Code><Message>Scripted</Message>%s</Error>", code, more)
}

func grantSession(w http.ResponseWriter) {
	fmt.Fprintf(w, "<CreateSessionResult><Credentials><AccessKeyId>a</AccessKeyId><SecretAccessKey>b</SecretAccessKey><SessionToken>c</SessionToken><Expiration>%s</Expiration></Credentials></CreateSessionResult>",
		time.Now().Add(5*time.Minute).UTC().Format(time.RFC3339))
}

func isComplete(r *http.Request) bool {
	return r.Method == http.MethodPost && r.URL.Query().Has("uploadId")
}

func TestGoogleCloudStorage(t *testing.T) {
	d := newDialect(t)
	d.exercise(d.open(d.Name, 0, func(w http.ResponseWriter, r *http.Request) {
		if got := r.Header.Get("Accept-Encoding"); got != "identity" {
			t.Errorf("Accept-Encoding is %q", got)
		}
		r.Header.Set("Accept-Encoding", "identity,gzip(gfe)")
		switch {
		case r.Header.Get("X-Amz-Checksum-Algorithm")+r.Header.Get("X-Amz-Checksum-Crc32") != "":
			refuse(w, http.StatusBadRequest, "InvalidArgument", "")
		case r.Header.Get("X-Amz-Copy-Source-Range") != "":
			refuse(w, http.StatusBadRequest, "NotImplemented", "")
		default:
			d.pass(w, r)
		}
	}), small, copyPartSize+1)
}

func TestDamagedPartsAreSentAgain(t *testing.T) {
	for header, knowsCRC := range map[string]bool{"X-Amz-Checksum-Crc32": true, "Content-Md5": false} {
		d := newDialect(t)
		var puts, begins atomic.Int64
		d.exercise(d.open(d.Name, 0, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Query().Has("uploads") {
				begins.Add(1)
			}
			if !knowsCRC {
				r.Header.Del("X-Amz-Checksum-Algorithm")
				r.Header.Del("X-Amz-Checksum-Crc32")
			}
			if r.URL.Query().Has("partNumber") {
				if r.Header.Get(header) == "" {
					t.Errorf("a part lacks %s", header)
				}
				if puts.Add(1) == 1 {
					body, _ := io.ReadAll(r.Body)
					body[0]++
					r.Body = io.NopCloser(bytes.NewReader(body))
				}
			}
			d.passAs(w, r, "/"+d.Name, d.Name)
		}), inParts, inParts)
		if want := map[bool]int64{true: 2, false: 3}[knowsCRC]; puts.Load() != 5 || begins.Load() != want {
			t.Errorf("%s: %d parts were sent in %d uploads", header, puts.Load(), begins.Load())
		}
	}
}

func TestCephTenantAndSilentWork(t *testing.T) {
	const timeout = 4 * time.Second
	d := newDialect(t)
	var silences atomic.Int64
	d.exercise(d.open("tenant:models", timeout, func(w http.ResponseWriter, r *http.Request) {
		if isComplete(r) || r.Header.Get("X-Amz-Copy-Source") != "" {
			silences.Add(1)
			time.Sleep(timeout * 3 / 5)
		}
		d.passAs(w, r, "/tenant:models", "tenant:models")
	}), inParts)
	if silences.Load() < 2 {
		t.Error("a completion and a copy were to be silent")
	}
}

func TestACompletionThatIsNeverConfirmed(t *testing.T) {
	for name, tc := range map[string]struct {
		takesEffect bool
		reply       func(http.ResponseWriter)
	}{
		"gateway timeout": {true, func(w http.ResponseWriter) { w.WriteHeader(http.StatusGatewayTimeout) }},
		"no result":       {false, func(w http.ResponseWriter) { fmt.Fprint(w, "<CompleteMultipartUploadResult/>") }},
	} {
		d := newDialect(t)
		store := d.open(d.Name, 2*time.Second, func(w http.ResponseWriter, r *http.Request) {
			if !isComplete(r) {
				d.pass(w, r)
				return
			}
			if tc.takesEffect {
				d.pass(httptest.NewRecorder(), r)
			}
			tc.reply(w)
		})
		if err := storetest.Write(t.Context(), t, store, "/a", make([]byte, inParts), false).Commit(); (err == nil) != tc.takesEffect {
			t.Errorf("%s: Commit gives %v", name, err)
		}
	}
}

func TestStoresWithoutConditionalWrites(t *testing.T) {
	for name, tc := range map[string]struct {
		refuses bool
		sizes   []int
	}{"Backblaze": {true, []int{small, minPartSize, inParts}}, "ignoring": {false, []int{inParts}}} {
		d := newDialect(t)
		var blind atomic.Bool
		store := d.open(d.Name, 0, func(w http.ResponseWriter, r *http.Request) {
			switch {
			case tc.refuses && r.Header.Get("If-None-Match") != "":
				refuse(w, http.StatusNotImplemented, "NotImplemented", "")
			case blind.Load() && (r.Method == http.MethodGet || r.Method == http.MethodHead):
				refuse(w, http.StatusForbidden, "AccessDenied", "")
			default:
				r.Header.Del("If-None-Match")
				d.passAs(w, r, "/"+d.Name, d.Name)
			}
		})
		d.exercise(store, tc.sizes...)
		for _, size := range tc.sizes {
			key := fmt.Sprint(size)
			loser := storetest.Write(t.Context(), t, store, "/"+key, make([]byte, size), false)
			d.Put(t, key, []byte("first"))
			if err := loser.Commit(); !errors.Is(err, fs.ErrExist) || string(d.Get(t, key)) != "first" {
				t.Errorf("%s: committing %d bytes over a new file gives %v", name, size, err)
			}
		}
		if blind.Store(true); tc.refuses {
			if err := storetest.Write(t.Context(), t, store, "/unseen", nil, false).Commit(); err == nil || !strings.Contains(err.Error(), "--force") {
				t.Errorf("a user who may only write gets %v", err)
			}
		}
	}
}

func TestArchivedObjects(t *testing.T) {
	d := newDialect(t)
	d.Put(t, "a", []byte("abc"))
	store := d.open(d.Name, 0, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Range")+r.Header.Get("X-Amz-Copy-Source") != "" {
			refuse(w, http.StatusForbidden, "InvalidObjectState", "<StorageClass>GLACIER</StorageClass>")
			return
		}
		d.pass(w, r)
	})
	file, err := store.Stat(t.Context(), "/a")
	testkit.Must(t, err)
	_, err = storetest.Read(t.Context(), store, file, 0, 3)
	for _, err := range []error{err, store.(remote.Editor).Rename(t.Context(), "/a", "/b")} {
		if !errors.Is(err, remote.ErrArchived) || errors.Is(err, fs.ErrPermission) || !strings.Contains(err.Error(), "restore") {
			t.Errorf("got %v", err)
		}
	}
}

func TestAccessPoints(t *testing.T) {
	const arn = "arn:aws:s3:us-west-2:123456789012:accesspoint/ap"
	d := newDialect(t)
	d.exercise(d.open(arn, 0, func(w http.ResponseWriter, r *http.Request) {
		if !strings.HasPrefix(r.Host, "ap-123456789012.") || !strings.Contains(r.Header.Get("Authorization"), "/us-west-2/") {
			refuse(w, http.StatusForbidden, "AccessDenied", "")
			return
		}
		d.passAs(w, r, "", arn+"/object")
	}), small)
}

func TestDirectoryBuckets(t *testing.T) {
	const bucket = "models--use1-az4--x-s3"
	d := newDialect(t)
	d.exercise(d.open(bucket, 0, func(w http.ResponseWriter, r *http.Request) {
		switch prefix := r.URL.Query().Get("prefix"); {
		case r.URL.Query().Has("session"):
			grantSession(w)
		case r.Header.Get("Content-MD5") != "":
			refuse(w, http.StatusNotImplemented, "NotImplemented", "")
		case r.Method == http.MethodPut && r.ContentLength > 0 && r.Header.Get("X-Amz-Checksum-Crc32") == "",
			prefix != "" && !strings.HasSuffix(prefix, "/"):
			refuse(w, http.StatusBadRequest, "InvalidRequest", "")
		default:
			d.passAs(w, r, "/"+bucket, bucket)
		}
	}), small, inParts)
}

func TestRegionDiscovery(t *testing.T) {
	const region = "ap-south-1"
	for name, tc := range map[string]struct {
		status               int
		code, body           string
		inHeader, fromBucket bool
	}{
		"header":                {status: http.StatusMovedPermanently, inHeader: true},
		"body":                  {status: http.StatusBadRequest, code: "AuthorizationHeaderMalformed", body: "<Region>" + region + "</Region>"},
		"bucket":                {status: http.StatusBadRequest, code: "IllegalLocationConstraintException", fromBucket: true},
		"bucket after redirect": {status: http.StatusMovedPermanently, code: "PermanentRedirect", fromBucket: true},
		"nowhere":               {status: http.StatusBadRequest, code: "AuthorizationHeaderMalformed"},
		"nonsense":              {status: http.StatusBadRequest, code: "AuthorizationHeaderMalformed", body: "<Region>a/b c</Region>"},
	} {
		store := scripted(t, func(w http.ResponseWriter, r *http.Request) {
			if strings.Contains(r.Header.Get("Authorization"), "/"+region+"/") {
				fmt.Fprint(w, listing())
				return
			}
			if tc.inHeader || (tc.fromBucket && r.Method == http.MethodHead) {
				w.Header().Set("X-Amz-Bucket-Region", region)
			}
			refuse(w, tc.status, tc.code, tc.body)
		})
		_, err := store.Stat(t.Context(), "/")
		if found := !strings.HasPrefix(name, "no"); (err == nil) != found || (!found && !strings.Contains(err.Error(), "--region")) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
