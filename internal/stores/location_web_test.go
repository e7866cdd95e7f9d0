package stores_test

import (
	"errors"
	"io/fs"
	"strings"
	"testing"

	"ndfs/internal/stores"
)

func TestWebAndHubLocations(t *testing.T) {
	for source, want := range map[string][4]string{
		"HTTPS://Host:8443/a%20b/m.pt":         {"https", "host:8443", "/a%20b/m.pt"},
		"http://[::1]/m.pt/w%2F%3F.npy#top":    {"http", "[::1]", "/m.pt/w%2F?.npy"},
		"https://host/m.pt?sig=a/../b@c?#frag": {"https", "host", "/m.pt", "sig=a/../b@c?"},
		"hf://a/b":                             {"hf", "a/b", "/"},
		"HF://models/a/b@main/":                {"hf", "a/b", "/"},
		"hf://a/b/m.pt/w@0:2.npy":              {"hf", "a/b", "/m.pt/w@0:2.npy"},
		"hf://datasets/a/b@v1/x%20y":           {"hf", "datasets/a/b@v1", "/x%20y"},
		"hf://a/b@refs/pr/12/m.pt":             {"hf", "a/b@refs/pr/12", "/m.pt"},
		"hf://a/b@refs%2Fconvert%2Fparquet":    {"hf", "a/b@refs/convert/parquet", "/"},
		"hf://a/b@fix%2fone/../../m.pt":        {"hf", "a/b@fix%2Fone", "/m.pt"},
	} {
		got, err := stores.Parse(source)
		again, _ := stores.Parse(got.WithQuery())
		if [4]string{got.Scheme, got.Host, got.Path, got.Query} != want || again != got || strings.Contains(got.String(), "sig") {
			t.Errorf("%s: %#v, %v; and then %#v", source, got, err, again)
		}
	}
	for _, source := range []string{
		"https://user:secret@host/m.pt", "https://user:secret/more@host/m.pt", "https://host?secret=/m.pt", "https://host/", "http:///secret",
		"hf://secret", "hf://datasets/secret", "hf://user:secret@a/b", "hf://a/secret@", "hf://a/secret@..", "hf://../secret", "hf://buckets/a/secret",
	} {
		if _, err := stores.Parse(source); !errors.Is(err, fs.ErrInvalid) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: %v", source, err)
		}
	}
}

func TestJoinKeepsTheQueryLast(t *testing.T) {
	joined := stores.Join("https://host/m.pt?sig=1", "a%2F?#.npy")
	if got, err := stores.Parse(joined); got.Path != "/m.pt/a%2F?#.npy" || got.Query != "sig=1" || stores.WithoutQuery(joined) != got.String() {
		t.Errorf("%s: %#v, %v", joined, got, err)
	}
	if source := "s3://bucket/a?b"; stores.WithoutQuery(source) != source {
		t.Errorf("%s lost a part of its key", source)
	}
}
