// Package spool makes a store writable as a file system is.
//
// A file that is open for writing lives on local disk, and reaches the store whole or
// not at all. Its upload runs while it is written, and is committed by Publish. A file
// that the store does not take is kept, so that Push can publish it later. The package
// also holds the empty folders of a store that cannot.
//
// Paths are the store's. The package knows nothing of FUSE or of processes, so its caller
// decides when a file is finished.
//
// # Lock order
//
// Each change holds a lock on its paths from start to end, even while it waits for the
// store. Spool.mu and upload.mu are taken under that, are held only briefly, and are never
// held together. Lookups and reads take only Spool.mu, so they never wait for an upload.
package spool

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"syscall"
	"time"

	"ndfs/internal/catalog"
	"ndfs/internal/errkind"
	"ndfs/internal/memo"
	"ndfs/internal/objects"
	"ndfs/remote/s3"
)

const (
	// maxPublications bounds the published files that are remembered.
	maxPublications = 10_000
	// closeWait is how long Close waits for the store to drop unfinished uploads. The
	// next spool removes those that remain.
	closeWait = 5 * time.Second
)

// Options configure a spool.
type Options struct {
	// Dir is the local directory. Any number of processes and stores may share it.
	Dir string
	// Root is the folder of the store in which files are written.
	Root string
	// Timeout is how long the store may make no progress.
	Timeout time.Duration
	// S3 is recorded with what is kept. Its Endpoint tells apart two stores with the same URLs.
	S3  s3.Options
	Log *slog.Logger
}

// Spool is safe for concurrent use.
type Spool struct {
	catalog *catalog.Catalog
	store   objects.Writable
	opts    Options
	work    *workDir
	// flat is true if the store's folders exist only through their files.
	flat bool

	// ctx ends with Close. Changes run under it, so that no caller can leave one half made.
	ctx    context.Context
	cancel context.CancelCauseFunc
	// background counts the uploads and the recovery. It grows only under a path's lock.
	background   sync.WaitGroup
	paths        pathLocks
	publications *memo.LRU[publication]

	// mu guards the fields below, and the state of every File.
	mu sync.Mutex
	// files has those that are open for writing and have a name.
	files map[string]*File
	// folders has the times of those that a flat store may lack.
	folders map[string]time.Time
	// orphans has the records of what failed uploads may have left in the store.
	orphans []string
}

var errClosed = errors.New("the daemon is ending")

// Open starts a spool, and removes what dead processes have left unfinished. The catalog
// must stay open until after Close.
func Open(ctx context.Context, c *catalog.Catalog, opts Options) (_ *Spool, err error) {
	store, ok := c.Writable()
	if !ok {
		return nil, fmt.Errorf("%s: %w", c.URL(opts.Root), syscall.EROFS)
	}
	s := &Spool{
		catalog: c, store: store, opts: opts, publications: memo.NewLRU[publication](maxPublications),
		files: make(map[string]*File), folders: make(map[string]time.Time),
	}
	if s.work, err = newWorkDir(opts.Dir); err != nil {
		return nil, fmt.Errorf("the spool cannot be used, so name another --spool-dir: %w", err)
	}
	// The root always exists, so this changes nothing.
	s.flat = errors.Is(store.Mkdir(ctx, "/"), errors.ErrUnsupported)
	s.holdFolder(opts.Root)
	s.ctx, s.cancel = context.WithCancelCause(context.Background())
	abandoned := s.work.claimAbandoned()
	s.background.Go(func() { s.cleanUp(abandoned) })
	return s, nil
}

// Close drops the files that are still being written. One that is being published is kept.
func (s *Spool) Close() error {
	s.cancel(errClosed)
	unlock, _ := s.paths.lock(context.Background(), "/")
	defer unlock()
	for _, f := range s.filesWithin("/") {
		if now := f.snapshot(); now.dirty && !now.withheld {
			s.opts.Log.Warn("the daemon ends while a file is open, so what was written is not published", "path", s.store.URL(now.Path))
		}
	}
	stopped := make(chan struct{})
	go func() {
		s.background.Wait()
		close(stopped)
	}()
	select {
	case <-stopped:
	case <-time.After(closeWait):
	}
	return s.work.close()
}

// lock takes the locks of some paths, unless the spool is closed.
func (s *Spool) lock(ctx context.Context, paths ...string) (unlock func(), err error) {
	if unlock, err = s.paths.lock(ctx, paths...); err == nil && s.ctx.Err() != nil {
		unlock()
		return nil, context.Cause(s.ctx)
	}
	return unlock, err
}

// change runs work under the locks of some paths.
func (s *Spool) change(ctx context.Context, work func() error, paths ...string) error {
	unlock, err := s.lock(ctx, paths...)
	if err != nil {
		return err
	}
	return runToEnd(ctx, unlock, work)
}

// runToEnd runs work and then unlock. If ctx ends first, only the wait for them ends.
func runToEnd(ctx context.Context, unlock func(), work func() error) error {
	result := make(chan error, 1)
	go func() {
		err := errkind.CatchPanic(work)
		unlock()
		result <- err
	}()
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Dir returns the local directory.
func (s *Spool) Dir() string { return s.opts.Dir }
