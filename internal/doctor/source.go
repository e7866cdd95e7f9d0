package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"time"

	"ndfs/internal/browse"
	"ndfs/internal/resolve"
	"ndfs/internal/stores"
	"ndfs/internal/text"
	"ndfs/remote"
)

func checkSource(ctx context.Context, r *resolve.Resolver, at stores.Location) []Finding {
	start := time.Now()
	info, done, err := trySource(ctx, at, r.Options())
	switch kind := at.Kind(); {
	case errors.Is(err, fs.ErrPermission):
		return found(Failed, "credentials", "%v; %s", err, kind.IfRefused)
	case errors.Is(err, fs.ErrNotExist):
		return found(Failed, "store", "%v; %s", err, cmp.Or(kind.IfMissing, "check the name, with `ndfs ls` of what is above it"))
	case err != nil:
		return found(Failed, "store", "%v; %s", err, kind.IfSilent)
	}
	credentials := "the store accepts them"
	if at.IsAnonymous(r.Options().Options) {
		credentials = "none are needed"
	}
	findings := append(found(OK, "credentials", "%s", credentials),
		found(OK, "store", "%s: %s in %d ms", at, done, time.Since(start).Milliseconds())...)
	if info.Kind == remote.File {
		findings = append(findings, checkContainer(ctx, r, at)...)
	}
	return findings
}

// trySource asks the store itself, and only once, since the cache and retries would
// hide a fault. done says what succeeded.
func trySource(ctx context.Context, at stores.Location, opts stores.Options) (info remote.Info, done string, err error) {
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
		done = "listed " + text.Count(len(files), "name")
	}
	// A user who may list may still be unable to read.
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

func checkContainer(ctx context.Context, r *resolve.Resolver, at stores.Location) []Finding {
	container, err := resolve.Use(ctx, r, at.WithQuery(), func(n browse.Node) (browse.Checkpoint, error) { return n.Open(ctx) })
	if err != nil {
		return found(Failed, "container", "%v; a single file mounts only if ndfs can read it, but its directory always does", err)
	}
	container.Close()
	return found(OK, "container", "its index is sound; `ndfs verify` reads the rest")
}
