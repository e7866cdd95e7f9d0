package main

import (
	"errors"
	"fmt"
	"math"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/pflag"

	"ndfs/internal/formats"
	"ndfs/internal/location"
	"ndfs/internal/tree"
)

const (
	defaultTimeout     = 30 * time.Second
	defaultMetadataTTL = time.Second
)

// sourceFlags are the cache, store and format flags of every command that reads.
type sourceFlags struct {
	cacheDir    string
	cacheSize   byteSize
	metadataTTL time.Duration
	store       location.Options
	detect      formats.Options
	tree        tree.Options
}

func addSourceFlags(flags *pflag.FlagSet) *sourceFlags {
	f := &sourceFlags{metadataTTL: defaultMetadataTTL, store: location.Options{Timeout: defaultTimeout}}
	flags.StringVar(&f.cacheDir, "cache-dir", "", "keep fetched and inflated bytes in `DIR` (default: the user's cache folder)")
	flags.Var(&f.cacheSize, "cache-size", "bound the cache to `SIZE`, such as 512M or 20G (default: half the free disk)")
	flags.Var((*duration)(&f.metadataTTL), "metadata-ttl", "see a replaced file within `TIME`")
	flags.Var((*duration)(&f.store.Timeout), "timeout", "fail when a store makes no progress for `TIME`")
	flags.StringArrayVar(&f.tree.Containers, "containers", nil, "take names that match `GLOB` for containers too (may be repeated)")
	flags.StringVar(&f.detect.Format, "format", "", "read raw tensors as `mshadow:RANK:DTYPE:GENERATION`")
	flags.StringVar(&f.store.S3.Endpoint, "endpoint-url", "", "reach S3 at `URL`")
	flags.StringVar(&f.store.S3.Region, "region", "", "the bucket's `REGION` (default: discovered)")
	flags.StringVar(&f.store.S3.Profile, "profile", "", "use the AWS profile `NAME`")
	flags.BoolVar(&f.store.S3.NoSignRequest, "no-sign-request", false, "send no credentials, for public buckets")
	flags.BoolVar(&f.store.S3.PathStyle, "path-style", false, "put the bucket in the URL's path, not in its host name")
	return f
}

// settle checks the flags and fills in their defaults.
func (f *sourceFlags) settle() (err error) {
	if f.store.Timeout <= 0 {
		return wrongCallf("--timeout must be more than 0")
	}
	if err := f.detect.Validate(); err != nil {
		return wrongCall{err}
	}
	if err := f.tree.Validate(); err != nil {
		return wrongCallf("--containers: %w", err)
	}
	if f.cacheDir == "" {
		f.cacheDir = defaultCacheDir()
	}
	f.cacheDir, err = filepath.Abs(f.cacheDir)
	return err
}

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

// byteSize is a flag in which K, M, G and T are powers of 1024, as for dd, while
// KB, MB and so on are powers of 1000. It is 0 until set.
type byteSize int64

func (s *byteSize) Set(text string) error {
	if text != "" && strings.ContainsAny(text[len(text)-1:], "kKmMgGtT") {
		text += "i"
	}
	n, err := humanize.ParseBytes(text)
	if err != nil || n == 0 || n > math.MaxInt64/2 {
		return errors.New("expected a size such as 512M or 20G")
	}
	*s = byteSize(n)
	return nil
}

func (s *byteSize) String() string { return strconv.FormatInt(int64(*s), 10) }
func (*byteSize) Type() string     { return "size" }

// duration is a flag in which a bare number counts seconds, as mount options do.
type duration time.Duration

func (d *duration) Set(text string) error {
	if _, err := strconv.ParseFloat(text, 64); err == nil {
		text += "s"
	}
	parsed, err := time.ParseDuration(text)
	if err != nil || parsed < 0 {
		return errors.New("expected a time such as 500ms, 30s or 5m")
	}
	*d = duration(parsed)
	return nil
}

func (d *duration) String() string { return time.Duration(*d).String() }
func (*duration) Type() string     { return "duration" }
