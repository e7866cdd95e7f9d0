package stores

import (
	"cmp"
	"os"

	"ndfs/internal/config"
	"ndfs/remote/s3"
)

// S3Options returns the options by which another process can reach the same store, even
// without this one's environment. They are zero for other stores than S3.
func (l Location) S3Options(opts config.Options) s3.Options {
	if l.Scheme != "s3" {
		return s3.Options{}
	}
	opts.S3.Endpoint = cmp.Or(opts.S3.Endpoint, os.Getenv("AWS_ENDPOINT_URL_S3"), os.Getenv("AWS_ENDPOINT_URL"))
	return opts.S3
}
