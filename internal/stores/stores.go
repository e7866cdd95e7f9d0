// Package stores lists the kinds of store, and turns what a user writes for a
// source into a store and a path.
//
// To add a kind, write its package under remote, and add a row to the table here.
// Flags, help, `ndfs doctor` and the daemon all read that table.
package stores

import (
	"context"

	"ndfs/internal/config"
	"ndfs/remote"
	"ndfs/remote/hdfs"
	"ndfs/remote/hf"
	"ndfs/remote/https"
	"ndfs/remote/local"
	"ndfs/remote/s3"
)

// Kind is all that the rest of ndfs knows about one kind of store.
type Kind struct {
	Scheme string
	// Title and Syntax are for help texts.
	Title, Syntax string
	// EnvPrefixes start the names of the variables that may name files of credentials.
	EnvPrefixes []string
	// IfRefused and IfSilent are what `ndfs doctor` advises when the store refuses
	// a request, and when it does not answer.
	IfRefused, IfSilent string
	// IfMissing, if set, replaces its usual advice about a name that does not exist.
	IfMissing string
	// ChecksEntry is true if a user can be allowed to stat a directory but not to
	// look into it, and only a request can show that.
	ChecksEntry bool
	ReadOnly    bool

	// hasQueries is true if "?" and "#" end the path of a URL.
	hasQueries bool
	// parse gets the two parts of a URL after "://", split at the first slash.
	parse func(scheme, host, name string) (Location, error)
	open  func(ctx context.Context, at Location, opts Options) (remote.Store, error)
	// addFlags may be nil. So may isAnonymous, if the store always needs credentials.
	addFlags    func(FlagSet, *config.Options)
	isAnonymous func(Location, config.Options) bool
}

// Options configure a store.
type Options struct {
	config.Options
	// Avoid is a local directory that is never entered: a daemon's own mount point.
	Avoid string
	// Notes may be nil. A store keeps there what it needs to work offline.
	Notes hf.Notes
}

// FlagSet is the part of a flag library that the table needs.
type FlagSet interface {
	StringVar(p *string, name, value, usage string)
	BoolVar(p *bool, name string, value bool, usage string)
}

var kinds = []Kind{
	{
		Scheme: localScheme, Title: "local disk", Syntax: "file:///path",
		IfRefused: "this user must be able to read it, and to enter each directory above it",
		IfSilent:  "check the disk or the network file system that holds it",
		parse:     parseFileURL,
		open: func(_ context.Context, _ Location, opts Options) (remote.Store, error) {
			return local.Store{Avoid: opts.Avoid}, nil
		},
		isAnonymous: func(Location, config.Options) bool { return true },
	},
	{
		Scheme: "s3", Title: "S3", Syntax: "s3://bucket/key-or-prefix",
		EnvPrefixes: []string{"AWS_"},
		IfRefused:   "check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY or --profile; ndfs needs s3:GetObject, and s3:ListBucket for a prefix",
		IfSilent:    "check --endpoint-url or AWS_ENDPOINT_URL, HTTPS_PROXY and the network; a store other than Amazon's may need --path-style",
		parse:       parseBucketURL,
		open: func(ctx context.Context, at Location, opts Options) (remote.Store, error) {
			return s3.New(ctx, at.Host, opts.S3)
		},
		addFlags: func(flags FlagSet, opts *config.Options) {
			flags.StringVar(&opts.S3.Endpoint, "endpoint-url", "", "reach S3 at `URL`")
			flags.StringVar(&opts.S3.Region, "region", "", "the bucket's `REGION` (default: discovered)")
			flags.StringVar(&opts.S3.Profile, "profile", "", "use the AWS profile `NAME`")
			flags.BoolVar(&opts.S3.NoSignRequest, "no-sign-request", false, "send no credentials, for public buckets")
			flags.BoolVar(&opts.S3.PathStyle, "path-style", false, "put the bucket in the URL's path, not in its host name")
		},
		isAnonymous: func(_ Location, opts config.Options) bool { return opts.S3.NoSignRequest },
	},
	{
		Scheme: "hdfs", Title: "HDFS", Syntax: "hdfs://[host:port|nameservice]/path",
		EnvPrefixes: []string{"HADOOP_", "KRB5"},
		IfRefused:   "check HADOOP_USER_NAME, or run kinit on a cluster with Kerberos",
		IfSilent:    "check the namenode's address or HADOOP_CONF_DIR, and that this host reaches the datanodes too",
		ChecksEntry: true,
		parse:       parseHostURL,
		open: func(_ context.Context, at Location, _ Options) (remote.Store, error) {
			return hdfs.New(at.Host)
		},
	},
	{
		Scheme: "hf", Title: "the Hugging Face Hub", Syntax: "hf://owner/name[@revision][/path]",
		EnvPrefixes: []string{"HF_", "HUGGING_FACE_", "TRANSFORMERS_OFFLINE"},
		IfRefused:   "check HF_TOKEN or the token file; a gated repository also needs its terms accepted",
		IfSilent:    "check HF_ENDPOINT, HF_HUB_OFFLINE, HTTPS_PROXY and the network",
		IfMissing:   "check the owner, name, revision and path; a private repository needs HF_TOKEN",
		ReadOnly:    true,
		parse:       parseHubURL,
		isAnonymous: func(Location, config.Options) bool { return !hf.HasToken() },
		open: func(_ context.Context, at Location, opts Options) (remote.Store, error) {
			return hf.New(at.Host, opts.Notes)
		},
	},
	webKind("https", "HTTPS"),
	webKind("http", "HTTP"),
}

func webKind(scheme, title string) Kind {
	return Kind{
		Scheme: scheme, Title: title, Syntax: scheme + "://host/file",
		IfRefused:  "ndfs sends no login, so the file must be public or its URL signed",
		IfSilent:   "check the URL, " + title + "_PROXY and the network",
		IfMissing:  "check the URL, which must name a file",
		ReadOnly:   true,
		hasQueries: true,
		parse:      parseWebURL,
		open: func(_ context.Context, at Location, _ Options) (remote.Store, error) {
			return https.New(scheme+"://"+at.Host, at.Query)
		},
		isAnonymous: func(at Location, _ config.Options) bool { return at.Query == "" },
	}
}

// Each returns one fact about every kind of store, in the order of the table.
func Each[T any](fact func(Kind) T) []T {
	facts := make([]T, len(kinds))
	for i, kind := range kinds {
		facts[i] = fact(kind)
	}
	return facts
}

// AddFlags adds the flags of every kind of store.
func AddFlags(flags FlagSet, opts *config.Options) {
	for _, kind := range kinds {
		if kind.addFlags != nil {
			kind.addFlags(flags, opts)
		}
	}
}

// IsAnonymous reports whether the store is reached without credentials.
func (l Location) IsAnonymous(opts config.Options) bool {
	isAnonymous := l.Kind().isAnonymous
	return isAnonymous != nil && isAnonymous(l, opts)
}
