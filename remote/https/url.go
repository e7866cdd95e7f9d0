package https

import (
	"crypto/sha256"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// delimiters are the characters that a path may have, and that would end it in a URL.
var delimiters = strings.NewReplacer("?", "%3F", "#", "%23")

// unsafe matches an escape, which stays, or one byte that may need one.
var unsafe = regexp.MustCompile(`%[[:xdigit:]]{2}|[^\w\-.~!$&'()*+,;=:@/\[\]]`)

// escape leaves the escapes that text has, and the characters of allowed.
func escape(text, allowed string) string {
	return unsafe.ReplaceAllStringFunc(text, func(match string) string {
		if len(match) == len("%00") && match[0] == '%' || match == allowed {
			return match
		}
		return url.PathEscape(match)
	})
}

func (s *store) requestURL(path string) *url.URL {
	u, _ := url.Parse(s.origin + escape(path, "")) // New checked the one, and the other is escaped
	u.RawQuery = s.query
	return u
}

// signature matches the parameters with which S3, Google, CloudFront and Azure sign a URL.
// In a query that is not signed, names such as "policy" may mean anything.
var (
	signature = regexp.MustCompile(`(?i)^(x-amz-[^=]*|x-goog-[^=]*|AWSAccessKeyId|GoogleAccessId|Expires|Signature|Policy|Key-Pair-Id|sig|se|st|sk[ets])=`)
	isSigned  = regexp.MustCompile(`(?i)(^|&)(x-amz-signature|x-goog-signature|signature|sig)=`).MatchString
)

// selectorOf returns a digest of a query, which may choose among files that have the same
// path, time and size. It leaves out a signature, so that a new one finds the same cache.
func selectorOf(query string) string {
	if isSigned(query) {
		query = strings.Join(slices.DeleteFunc(strings.Split(query, "&"), signature.MatchString), "&")
	}
	if query == "" {
		return ""
	}
	digest := sha256.Sum256([]byte(query))
	return fmt.Sprintf("-%x", digest[:12])
}
