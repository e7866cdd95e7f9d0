package stores_test

import (
	"errors"
	"io/fs"
	"strings"
	"testing"

	"ndfs/internal/stores"
)

func TestBucketsWithAColon(t *testing.T) {
	for _, bucket := range []string{
		"tenant:bucket", ":bucket", "arn:bucket",
		"arn:aws:s3:us-west-2:123456789012:accesspoint/ap",
		"arn:aws-cn:s3:cn-north-1:123456789012:accesspoint:ap",
		"arn:aws:s3::123456789012:accesspoint/mfzwi23gnjvgw.mrap",
		"arn:aws:s3-outposts:us-west-2:123456789012:outpost/op-01ac5d28a6a232904/accesspoint/ap",
	} {
		for key, path := range map[string]string{"": "/", "/": "/", "/a/m.pt": "/a/m.pt", "/m.pt/w@float16.npy": "/m.pt/w@float16.npy"} {
			source := "s3://" + bucket + key
			if got, err := stores.Parse(source); err != nil || got.Host != bucket || got.Path != path || got.String() != strings.TrimSuffix(source, "/") {
				t.Errorf("%s: %+v, %v", source, got, err)
			}
		}
	}
	for source, cause := range map[string]string{
		"s3://key:hidden@bucket/m.pt":         "password",
		"s3://key:hidden/more@my.bucket/m.pt": "password",
		"s3://key:hidden+more/m.pt":           "password",
		"s3://key:hidden:token/m.pt":          "password",
		"s3://arn:aws:s3:::bucket/m.pt":       "access point",
	} {
		if _, err := stores.Parse(source); !errors.Is(err, fs.ErrInvalid) || !strings.Contains(err.Error(), cause) || strings.Contains(err.Error(), "hidden") {
			t.Errorf("%s: %v", source, err)
		}
	}
}
