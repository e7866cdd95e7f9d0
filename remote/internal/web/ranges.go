package web

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"
)

// Part says which bytes of a file a reply holds.
type Part struct {
	Start int64
	// Length is that of the reply, and Size that of the file. Either is -1 if not told.
	Length, Size int64
	// Ranged is false if the server has ignored the request for a range.
	Ranged bool
}

// The digits are few enough for an int64.
var contentRange = regexp.MustCompile(`(?i)^bytes[ =](\d{1,18})-(\d{1,18})/(\d{1,18}|\*)$`)

// PartOf fails for a reply that is not a slice of the file, or that contradicts itself.
func PartOf(reply *http.Response) (Part, error) {
	if encoding := encodingOf(reply); encoding != "" {
		return Part{}, errEncoded(encoding)
	}
	header := reply.Header.Get("Content-Range")
	if header == "" && reply.StatusCode == http.StatusOK {
		return Part{Length: reply.ContentLength, Size: reply.ContentLength}, nil
	}
	match := contentRange.FindStringSubmatch(header)
	if match == nil {
		return Part{}, errors.New("the server sent a part of the file without a valid Content-Range")
	}
	number := func(digits string) int64 {
		if n, err := strconv.ParseInt(digits, 10, 64); err == nil {
			return n
		}
		return -1
	}
	start, end, size := number(match[1]), number(match[2])+1, number(match[3])
	if end <= start || size >= 0 && end > size || reply.ContentLength >= 0 && reply.ContentLength != end-start {
		return Part{}, fmt.Errorf("the server's Content-Range, %q, is impossible or does not fit what it sent", header)
	}
	return Part{Start: start, Length: end - start, Size: size, Ranged: true}, nil
}

func encodingOf(reply *http.Response) string {
	encoding := strings.ToLower(strings.Join(reply.Header.Values("Content-Encoding"), ", "))
	// S3 may keep aws-chunked from an upload, although it describes only that request.
	if encoding == "identity" || encoding == "aws-chunked" {
		return ""
	}
	return encoding
}
