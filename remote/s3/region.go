package s3

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"regexp"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
)

const regionHeader = "X-Amz-Bucket-Region"

var regionElement = regexp.MustCompile(`<Region>([\w-]+)</Region>`)

// liftRegion copies a region that only an error's body names to the header, since
// the SDK drops that element.
func liftRegion(response *http.Response) {
	if response.StatusCode < http.StatusMultipleChoices || response.StatusCode > http.StatusForbidden || response.Header.Get(regionHeader) != "" {
		return
	}
	start, _ := io.ReadAll(io.LimitReader(response.Body, maxRefusalBytes)) // the SDK meets any error again
	if found := regionElement.FindSubmatch(start); found != nil {
		response.Header.Set(regionHeader, string(found[1]))
	}
	response.Body = struct {
		io.Reader
		io.Closer
	}{io.MultiReader(bytes.NewReader(start), response.Body), response.Body}
}

// suggestsOtherRegion reports whether a store gives this reply for a wrong region.
func (e *replyError) suggestsOtherRegion() bool {
	switch e.code {
	case "AuthorizationHeaderMalformed", "IllegalLocationConstraintException", "InvalidRegion", "InvalidRegionName":
		return true
	}
	return e.status == http.StatusMovedPermanently || e.status == http.StatusTemporaryRedirect
}

// regionAfter returns the bucket's region, if a refusal names it or gives a reason
// to ask for it.
func (s *store) regionAfter(ctx context.Context, client *s3.Client, reply *replyError) string {
	if reply == nil {
		return ""
	}
	if reply.region != "" || !reply.suggestsOtherRegion() {
		return reply.region
	}
	out, err := client.HeadBucket(ctx, &s3.HeadBucketInput{Bucket: &s.bucket})
	if err == nil {
		return aws.ToString(out.BucketRegion)
	} else if reply := replyOf(err); reply != nil {
		return reply.region
	}
	return ""
}
