package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"time"

	"ndfs/internal/location"
	"ndfs/internal/tree"
	"ndfs/remote"
)

// remedy says what to do when a kind of store refuses, or does not answer.
type remedy struct{ refused, silent string }

var remedies = map[string]remedy{
	"file": {
		refused: "this user must be able to read it, and to enter each directory above it",
		silent:  "check the disk or the network file system that holds it",
	},
	"s3": {
		refused: "check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY or --profile; ndfs needs s3:GetObject, and s3:ListBucket for a prefix",
		silent:  "check --endpoint-url or AWS_ENDPOINT_URL, HTTPS_PROXY and the network; a store other than Amazon's may need --path-style",
	},
	"hdfs": {
		refused: "check HADOOP_USER_NAME, or run kinit on a cluster with Kerberos",
		silent:  "check the namenode's address or HADOOP_CONF_DIR, and that this host reaches the datanodes too",
	},
}

func checkSource(ctx context.Context, r *resolver, at location.Location) []finding {
	start := time.Now()
	info, done, err := trySource(ctx, at, r.flags.store)
	switch advice := remedies[at.Scheme]; {
	case errors.Is(err, fs.ErrPermission):
		return finds(failed, "credentials", "%v; %s", err, advice.refused)
	case errors.Is(err, fs.ErrNotExist):
		return finds(failed, "store", "%v; check the name, with `ndfs ls` of what is above it", err)
	case err != nil:
		return finds(failed, "store", "%v; %s", err, advice.silent)
	}
	credentials := "the store accepts them"
	if at.Local() || at.Scheme == "s3" && r.flags.store.S3.NoSignRequest {
		credentials = "none are needed"
	}
	findings := append(finds(healthy, "credentials", "%s", credentials),
		finds(healthy, "store", "%s: %s in %d ms", at, done, time.Since(start).Milliseconds())...)
	if info.Kind == remote.File {
		findings = append(findings, checkContainer(ctx, r, at)...)
	}
	return findings
}

// trySource goes to the store itself, and once: the cache and retries would hide a fault.
func trySource(ctx context.Context, at location.Location, opts location.Options) (info remote.Info, done string, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, opts.Timeout, fmt.Errorf("%s: no answer in %s", at, opts.Timeout))
	defer cancel()
	defer func() {
		if err != nil && ctx.Err() != nil {
			err = context.Cause(ctx)
		}
	}()
	store, err := at.Open(ctx, opts)
	if err != nil {
		return info, "", err
	}
	defer store.Close()
	if at.Local() {
		if at.Path, err = filepath.EvalSymlinks(at.Path); err != nil {
			return info, "", err
		}
	}
	if info, err = store.Stat(ctx, at.Path); err != nil {
		return info, "", err
	}
	files := []remote.Info{info}
	done = "found it"
	if info.Kind == remote.Dir {
		if files, err = store.List(ctx, at.Path); err != nil {
			return info, "", err
		}
		done = "listed " + count(len(files), "name")
	}
	// The right to list is not the right to read.
	i := slices.IndexFunc(files, func(f remote.Info) bool { return f.Kind == remote.File && f.Size > 0 })
	if i < 0 {
		return info, done + ", with no file to try reading,", nil
	}
	return info, done + " and read a byte", readByte(ctx, store, files[i])
}

func readByte(ctx context.Context, store remote.Store, file remote.Info) error {
	body, err := store.Read(ctx, file, 0, 1)
	if err != nil {
		return err
	}
	defer body.Close()
	_, err = io.ReadFull(body, make([]byte, 1))
	return err
}

func checkContainer(ctx context.Context, r *resolver, at location.Location) []finding {
	source, err := r.resolve(ctx, at.String())
	if container, ok := source.node.(*tree.Container); ok {
		err = container.Check(ctx)
	}
	if err != nil {
		return finds(failed, "container", "%v; a single file mounts only if ndfs can read it, but its directory always does", err)
	}
	return finds(healthy, "container", "its index is sound; `ndfs verify` reads the rest")
}
