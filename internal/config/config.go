// Package config holds the options that every reader of a source has: the Go
// package, the commands and the daemon.
package config

import (
	"cmp"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"time"

	"ndfs/internal/errkind"
	"ndfs/internal/formats"
	"ndfs/internal/tree"
	"ndfs/remote/s3"
)

// The defaults.
const (
	DefaultTimeout     = 30 * time.Second
	DefaultMetadataTTL = time.Second
)

// Options has the same fields as ndfs.Options, which documents them. Each type is
// converted to the other, so the compiler keeps the two alike.
type Options struct {
	CacheDir    string
	CacheSize   int64
	Timeout     time.Duration
	MetadataTTL time.Duration
	Format      string
	Containers  []string
	S3          s3.Options
}

// Complete checks the options, and returns them with their defaults filled in.
// Completing them again changes nothing.
func (o Options) Complete() (_ Options, err error) {
	if o.Timeout < 0 || o.CacheSize < 0 {
		return o, errkind.Invalidf("neither the timeout nor the size of the cache can be negative")
	}
	if err := (formats.Options{Format: o.Format}).Validate(); err != nil {
		return o, errkind.Invalidf("%w", err)
	}
	if err := (tree.Options{Containers: o.Containers}).Validate(); err != nil {
		return o, errkind.Invalidf("--containers: %w", err)
	}
	o.Timeout, o.MetadataTTL = cmp.Or(o.Timeout, DefaultTimeout), cmp.Or(o.MetadataTTL, DefaultMetadataTTL)
	o.Containers = slices.Clone(o.Containers)
	if o.CacheDir == "" {
		o.CacheDir = defaultCacheDir()
	}
	// A daemon leaves its working directory.
	o.CacheDir, err = filepath.Abs(o.CacheDir)
	return o, err
}

// LookupTTL returns how long one cache may keep the answer to a lookup. For a remote
// source the catalog and the kernel each cache it, so each gets half of MetadataTTL,
// and their sum stays within it. For a local source only the kernel does.
func (o Options) LookupTTL(local bool) time.Duration {
	if local {
		return max(o.MetadataTTL, 0)
	}
	return max(o.MetadataTTL, 0) / 2
}

// defaultCacheDir also works without HOME, as in a mount from fstab.
func defaultCacheDir() string {
	if dir, err := os.UserCacheDir(); err == nil {
		return filepath.Join(dir, "ndfs")
	}
	if os.Geteuid() == 0 {
		return "/var/cache/ndfs"
	}
	if me, err := user.Current(); err == nil {
		if _, err := os.Stat(me.HomeDir); err == nil {
			return filepath.Join(me.HomeDir, ".cache", "ndfs")
		}
	}
	return filepath.Join(os.TempDir(), fmt.Sprintf("ndfs-cache-%d", os.Geteuid()))
}
