package s3

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"ndfs/internal/testkit"
	"ndfs/internal/testkit/storetest"
	"ndfs/remote"
)

const letters = "abcdefgh"

var lettersFile = remote.Info{Path: "/a", Size: int64(len(letters)), Version: "v"}

// serveLetters has every version of every file.
func serveLetters(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("ETag", r.Header.Get("If-Match"))
	http.ServeContent(w, r, "", time.Time{}, strings.NewReader(letters))
}

func readLetter(t *testing.T, store remote.Store, file remote.Info, off int64) {
	t.Helper()
	if got, err := storetest.Read(t.Context(), store, file, off, 1); err != nil || string(got) != letters[off:off+1] {
		t.Errorf("at %d: got %q, %v", off, got, err)
	}
}

func TestASignatureServesOneVersionForAMoment(t *testing.T) {
	opened := scripted(t, serveLetters)
	s := opened.(*store)
	var signings atomic.Int64
	s.session.Load().creds.source = aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) {
		signings.Add(1)
		return aws.Credentials{AccessKeyID: "a", SecretAccessKey: "b"}, nil
	})
	signsOnce := func(what string, file remote.Info) {
		t.Helper()
		signings.Store(0)
		began := time.Now()
		readLetter(t, s, file, 2)
		readLetter(t, s, file, 5)
		if got := signings.Load(); got == 0 || got > 1 && time.Since(began) < signatureLife {
			t.Errorf("%s: two reads were signed %d times", what, got)
		}
	}
	signsOnce("at first", lettersFile)
	signsOnce("another version", remote.Info{Path: "/a", Size: lettersFile.Size, Version: "w"})
	signsOnce("another file", remote.Info{Path: "/b", Size: lettersFile.Size, Version: "v"})
	s.session.Store(new(*s.session.Load()))
	signsOnce("another session", lettersFile)
	time.Sleep(signatureLife)
	signsOnce("later", lettersFile)
}

func TestAReadOutlivesTheCredentialsOfItsSignature(t *testing.T) {
	var valid atomic.Value
	s := scripted(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-Amz-Security-Token") == valid.Load() {
			serveLetters(w, r)
		} else {
			refuse(w, http.StatusBadRequest, "ExpiredToken", "")
		}
	}).(*store)
	s.session.Load().creds.source = aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) {
		return aws.Credentials{AccessKeyID: "a", SecretAccessKey: "b", SessionToken: valid.Load().(string)}, nil
	})
	for _, token := range []string{"first", "second"} {
		valid.Store(token)
		readLetter(t, s, lettersFile, 3)
	}
}

func TestReadsLearnTheStoresTime(t *testing.T) {
	store := scripted(t, func(w http.ResponseWriter, r *http.Request) {
		now := time.Now().Add(time.Hour).UTC()
		w.Header().Set("Date", now.Format(http.TimeFormat))
		if signed, _ := time.Parse("20060102T150405Z", r.Header.Get("X-Amz-Date")); now.Sub(signed).Abs() < time.Minute {
			serveLetters(w, r)
		} else {
			refuse(w, http.StatusForbidden, "RequestTimeTooSkewed", "")
		}
	})
	_, err := storetest.Read(t.Context(), store, lettersFile, 0, 1)
	testkit.Contains(t, fmt.Sprint(err), "RequestTimeTooSkewed")
	readLetter(t, store, lettersFile, 3)
}

func TestAReadFindsItsRegion(t *testing.T) {
	readLetter(t, scripted(t, func(w http.ResponseWriter, r *http.Request) {
		if strings.Contains(r.Header.Get("Authorization"), "/ap-south-1/") {
			serveLetters(w, r)
		} else {
			refuse(w, http.StatusBadRequest, "AuthorizationHeaderMalformed", "<Region>ap-south-1</Region>")
		}
	}), lettersFile, 3)
}

func TestAReadStartsADirectoryBucketsSession(t *testing.T) {
	readLetter(t, newDialect(t).open("models--use1-az4--x-s3", 0, func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Query().Has("session"):
			grantSession(w)
		case r.Header.Get("X-Amz-S3session-Token") == "":
			refuse(w, http.StatusForbidden, "AccessDenied", "")
		default:
			serveLetters(w, r)
		}
	}), lettersFile, 3)
}

func TestRefusedReads(t *testing.T) {
	for _, tc := range []struct {
		status       int
		body, phrase string
		kind         error
	}{
		{http.StatusForbidden, "<Error><Code>Refused</Code><Message>scripted-access?</Message></Error>", "Refused (HTTP 403): [hidden]?", fs.ErrPermission},
		{http.StatusBadRequest, `<?xml version="1.0" encoding="UTF-8"?>` + "\n<Error><Code>ExpiredToken</Code></Error>", "ExpiredToken", fs.ErrPermission},
		{http.StatusBadGateway, "<html><hr>Bad gateway", "HTTP 502", remote.ErrUnavailable},
		{http.StatusServiceUnavailable, "", "HTTP 503", remote.ErrUnavailable},
	} {
		store := scripted(t, func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(tc.status)
			_, _ = io.WriteString(w, tc.body)
		})
		_, err := storetest.Read(t.Context(), store, lettersFile, 0, 1)
		if testkit.Contains(t, fmt.Sprint(err), tc.phrase); !errors.Is(err, tc.kind) {
			t.Errorf("%d gives %v, want %v", tc.status, err, tc.kind)
		}
	}
}
