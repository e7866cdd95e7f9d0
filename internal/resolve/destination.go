package resolve

import (
	"path"
	"slices"
	"strings"

	"ndfs/internal/errkind"
	"ndfs/internal/export"
	"ndfs/internal/stores"
)

// Destination parses where a container is to be saved. It also returns the ending
// that picks the format, without its dot.
func Destination(name string) (at stores.Location, ending string, err error) {
	if at, err = stores.Parse(name); err != nil {
		return at, "", err
	}
	if err := at.CheckWritable(); err != nil {
		return at, "", err
	}
	ending = strings.ToLower(strings.TrimPrefix(path.Ext(at.Path), "."))
	if !slices.Contains(export.Formats(), ending) || strings.HasSuffix(name, "/") {
		return at, "", errkind.Invalidf("%s: DEST must end in one of .%s", stores.WithoutQuery(name), strings.Join(export.Formats(), ", ."))
	}
	return at, ending, nil
}
