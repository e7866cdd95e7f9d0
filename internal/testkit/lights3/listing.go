package lights3

import (
	"cmp"
	"encoding/hex"
	"encoding/xml"
	"io/fs"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

const (
	largestPage = 1000
	timeLayout  = "2006-01-02T15:04:05.000Z"
)

// page answers both versions of ListObjects.
type page struct {
	XMLName               xml.Name `xml:"http://s3.amazonaws.com/doc/2006-03-01/ ListBucketResult"`
	Name, Prefix          string
	Delimiter             string `xml:",omitempty"`
	EncodingType          string `xml:",omitempty"`
	KeyCount, MaxKeys     int
	IsTruncated           bool
	NextMarker            string `xml:",omitempty"`
	NextContinuationToken string `xml:",omitempty"`
	Contents              []object
	CommonPrefixes        []folder
}

type object struct {
	Key, LastModified, ETag, StorageClass string
	Size                                  int64
}

type folder struct{ Prefix string }

func (s *Server) serveListing(w http.ResponseWriter, query url.Values) {
	limit, limitErr := strconv.Atoi(cmp.Or(query.Get("max-keys"), strconv.Itoa(largestPage)))
	token, tokenErr := hex.DecodeString(query.Get("continuation-token"))
	if limitErr != nil || tokenErr != nil || limit < 0 {
		refuse(w, http.StatusBadRequest, "InvalidArgument")
		return
	}
	encode := func(text string) string { return text }
	if query.Get("encoding-type") == "url" {
		encode = url.QueryEscape
	}
	prefix, delimiter := query.Get("prefix"), query.Get("delimiter")
	p := page{Name: Bucket, Prefix: encode(prefix), Delimiter: encode(delimiter), EncodingType: query.Get("encoding-type"), MaxKeys: min(limit, largestPage)}
	last := cmp.Or(string(token), query.Get("start-after"), query.Get("marker"))
	for _, key := range s.keys(prefix) {
		name, isFolder := key, false
		if within, _, found := strings.Cut(key[len(prefix):], delimiter); found && delimiter != "" {
			name, isFolder = prefix+within+delimiter, true
		}
		if key <= last || name == last {
			continue
		}
		if p.KeyCount == p.MaxKeys {
			p.IsTruncated, p.NextMarker, p.NextContinuationToken = limit > 0, encode(last), hex.EncodeToString([]byte(last))
			break
		}
		if isFolder {
			p.CommonPrefixes = append(p.CommonPrefixes, folder{encode(name)})
		} else if info, err := s.root.Stat(key); err == nil {
			p.Contents = append(p.Contents, object{encode(key), info.ModTime().UTC().Format(timeLayout), etag(info), "STANDARD", info.Size()})
		}
		p.KeyCount, last = len(p.Contents)+len(p.CommonPrefixes), name
	}
	reply(w, http.StatusOK, p)
}

// keys returns, in order, all that begin with a prefix.
func (s *Server) keys(prefix string) (keys []string) {
	_ = fs.WalkDir(s.root.FS(), ".", func(path string, entry fs.DirEntry, err error) error { // it returns no error
		switch {
		case err != nil || path == ".": // what has gone is not listed
		case entry.IsDir() && !strings.HasPrefix(path, prefix) && !strings.HasPrefix(prefix, path+"/"):
			return fs.SkipDir
		case entry.Type().IsRegular() && strings.HasPrefix(path, prefix):
			keys = append(keys, path)
		}
		return nil
	})
	slices.Sort(keys)
	return keys
}
