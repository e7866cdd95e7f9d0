package stores

import (
	"path"
	"regexp"
	"strings"

	"ndfs/internal/errkind"
)

var (
	// accessPoint matches the ARN of an access point, and the rest as a key.
	accessPoint = regexp.MustCompile(`(?s)^(arn:[\w-]+:s3[\w-]*:[\w-]*:\d+:(?:outpost[/:][\w-]+[/:])?accesspoint[/:][\w.-]+)(/.*)?$`)
	// tenantBucket matches Ceph's name for another tenant's bucket.
	tenantBucket = regexp.MustCompile(`^\w*:[\w.-]+$`)
)

// parseHostURL takes the name as it is written, since keys and tensors may have
// "%", "?" and "#" in their names.
func parseHostURL(scheme, host, name string) (Location, error) {
	if strings.Contains(host, "@") {
		return Location{}, errSecret(scheme)
	}
	return Location{Scheme: scheme, Host: host, Path: path.Clean("/" + name)}, nil
}

// parseBucketURL allows a colon only in an ARN or after a tenant, since a bucket has
// no port.
func parseBucketURL(scheme, bucket, key string) (Location, error) {
	if parts := accessPoint.FindStringSubmatch(bucket + "/" + key); parts != nil {
		return parseHostURL(scheme, parts[1], parts[2])
	}
	if strings.HasPrefix(bucket, "arn:") && !tenantBucket.MatchString(bucket) {
		return Location{}, errkind.Invalidf("an ARN must name an access point, as in %s://arn:aws:s3:REGION:ACCOUNT:accesspoint/NAME/KEY", scheme)
	}
	// In KEY:SEC/RET@bucket, the secret's slash hides the "@" from parseHostURL. The "@"
	// of a view comes after a file's extension, and a secret key has no dot.
	before, _, hasAt := strings.Cut(key, "@")
	if strings.Contains(bucket, ":") && (!tenantBucket.MatchString(bucket) || (hasAt && !strings.Contains(before, "."))) {
		return Location{}, errSecret(scheme)
	}
	return parseHostURL(scheme, bucket, key)
}
