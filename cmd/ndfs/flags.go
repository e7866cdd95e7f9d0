package main

import (
	"context"
	"errors"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/pflag"

	"ndfs"
	"ndfs/internal/config"
	"ndfs/internal/errkind"
	"ndfs/internal/resolve"
	"ndfs/internal/stores"
)

// sourceFlags are the cache, store and format flags of every command that reads.
type sourceFlags struct{ given config.Options }

func addSourceFlags(flags *pflag.FlagSet) *sourceFlags {
	f := &sourceFlags{config.Options{MetadataTTL: config.DefaultMetadataTTL, Timeout: config.DefaultTimeout}}
	flags.StringVar(&f.given.CacheDir, "cache-dir", "", "keep fetched and inflated bytes in `DIR` (default: the user's cache folder)")
	flags.Var((*byteSize)(&f.given.CacheSize), "cache-size", "bound the cache to `SIZE`, such as 512M or 20G (default: half the free disk)")
	flags.Var((*duration)(&f.given.MetadataTTL), "metadata-ttl", "see a replaced file within `TIME`")
	flags.Var((*duration)(&f.given.Timeout), "timeout", "fail when a store makes no progress for `TIME`")
	flags.StringArrayVar(&f.given.Containers, "containers", nil, "take names that match `GLOB` for containers too (may be repeated)")
	flags.StringVar(&f.given.Format, "format", "", "read raw tensors as `mshadow:RANK:DTYPE:GENERATION`")
	stores.AddFlags(flags, &f.given)
	return f
}

// options checks the flags, and returns what they say. In a flag 0 means zero, but
// in the options it would mean the default.
func (f *sourceFlags) options() (config.Options, error) {
	opts := f.given
	if opts.Timeout == 0 {
		return opts, errkind.Invalidf("--timeout was given 0: expected a time of more than 0, such as 30s")
	}
	if opts.MetadataTTL == 0 {
		opts.MetadataTTL = -1
	}
	return opts.Complete()
}

// withClient runs work with a client. A failure to close it is not reported, since
// it has written nothing that anyone relies on.
func (f *sourceFlags) withClient(work func(*ndfs.Client) error) error {
	opts, err := f.options()
	if err != nil {
		return err
	}
	client, err := ndfs.New(ndfs.Options(opts))
	if err != nil {
		return err
	}
	defer client.Close()
	return work(client)
}

// withResolver is withClient for a command that needs more than package ndfs gives.
func (f *sourceFlags) withResolver(work func(*resolve.Resolver) error) error {
	opts, err := f.options()
	if err != nil {
		return err
	}
	r, err := resolve.New(stores.Options{Options: opts})
	if err != nil {
		return err
	}
	defer r.Close()
	return work(r)
}

// eachPath runs work on each PATH, and goes on after a failure.
func (f *sourceFlags) eachPath(ctx context.Context, paths []string, work func(context.Context, *ndfs.Client, string) error) error {
	return f.withClient(func(client *ndfs.Client) error {
		return forEach(paths, func(path string) error { return work(ctx, client, path) })
	})
}

// byteSize is a flag in which K, M, G and T are powers of 1024, as for dd, while
// KB, MB and so on are powers of 1000. It is 0 until set.
type byteSize int64

// decimalComma matches a comma that does not part thousands. The parser would drop it.
var decimalComma = regexp.MustCompile(`^0*,|\d{4},|,(\d{0,2}(\D|$)|\d{4})`)

func (s *byteSize) Set(text string) error {
	if text = strings.TrimSpace(text); decimalComma.MatchString(text) {
		return errors.New("expected a point before a fraction, as in 1.5G")
	}
	if text != "" && strings.ContainsAny(text[len(text)-1:], "kKmMgGtT") {
		text += "i"
	}
	n, err := humanize.ParseBytes(text)
	if err != nil || n == 0 || n > math.MaxInt64/2 {
		return errors.New("expected a size above 0, such as 512M or 20G")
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
