package resolve

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"ndfs/format"
	"ndfs/internal/browse"
	"ndfs/internal/cache"
	"ndfs/internal/catalog"
	"ndfs/internal/errkind"
	"ndfs/internal/extent"
	"ndfs/internal/formats"
	"ndfs/internal/stores"
)

// filesPath shows the files of a mount's source as they are.
const filesPath = ".ndfs/files"

// nodeThroughFiles is the way into a mount whose socket cannot be used. This process
// parses the mount's plain files by itself, so it still needs none of the daemon's
// credentials. It is slower, and the kernel hides the cause of a failed read.
func (r *Resolver) nodeThroughFiles(ctx context.Context, m *inMount, name string) (browse.Node, error) {
	if err := m.checkConfined(); err != nil {
		return nil, err
	}
	status, _ := m.readStatus() // a bind mount of a subdirectory has none
	at, err := stores.Parse(m.plainPath(status))
	if err != nil {
		return nil, err
	}
	node, err := r.directNode(ctx, at, name, cmp.Or(r.opts.Format, status.Format), slices.Concat(r.opts.Containers, status.Containers))
	if err != nil {
		return nil, err
	}
	if source, err := stores.Parse(status.Source); err == nil && !source.Local() && status.Cache.Limit > 0 {
		node.Cache = browse.Cache{Owner: m.Dir, Stats: func() (cache.Stats, error) {
			now, err := m.readStatus()
			return now.Cache, err
		}}
	}
	return mountedNode{node, m.fullPath()}, nil
}

// checkConfined asks the daemon about each model on the path that may have external data.
// The mount shows a link as the file that it leads to, so only the daemon can tell that
// one leaves the model's folder.
func (m *inMount) checkConfined() error {
	for at := m.rest; len(at) > 1; at = path.Dir(at) {
		if file := strings.TrimSuffix(at, ".d"); formats.HasFileEnding(file) {
			reason, _ := os.ReadFile(filepath.Join(m.Dir, file+".d", ".ndfs/error")) // a sound model has none
			if text := strings.TrimSpace(string(reason)); strings.Contains(text, catalog.LeadsOut) {
				return errkind.Mark(errors.New(text), format.ErrUnsupported)
			}
		}
	}
	return nil
}

func (m *inMount) readStatus() (status mountStatus, err error) {
	text, err := os.ReadFile(filepath.Join(m.Dir, StatusPath))
	if err == nil {
		err = json.Unmarshal(text, &status)
	}
	return status, err
}

// plainPath returns the same place among the mount's plain files.
func (m *inMount) plainPath(status mountStatus) string {
	files := filepath.Join(m.Dir, filesPath)
	if _, err := os.Stat(files); err != nil || strings.Contains(m.rest+"/", "/"+filesPath+"/") {
		return m.fullPath()
	}
	return filepath.Join(files, status.File, m.rest)
}

// mountedNode lets the daemon make any file that the mount shows. Some, such as the
// status, exist only there.
type mountedNode struct {
	browse.Direct
	path string
}

// OpenFile falls back to the tree if the mount has no such file, because the tree's
// error gives a reason, and the mount's gives only an errno.
func (n mountedNode) OpenFile(ctx context.Context) (browse.File, error) {
	info, err := os.Stat(n.path)
	if err != nil || !info.Mode().IsRegular() {
		return n.Direct.OpenFile(ctx)
	}
	file, err := os.Open(n.path)
	if err != nil {
		return n.Direct.OpenFile(ctx)
	}
	closeFile := func() { _ = file.Close() }
	if strings.HasSuffix(n.path, "/"+StatusPath) { // its size is only a hint
		text, err := io.ReadAll(file)
		closeFile()
		return browse.File{Extent: extent.Bytes(text), Close: func() {}}, err
	}
	if info, err = file.Stat(); err != nil {
		closeFile()
		return browse.File{}, err
	}
	return browse.File{Close: closeFile, Extent: extent.Computed(info.Size(), func(_ context.Context, p []byte, off int64) error {
		if _, err := file.ReadAt(p, off); err != nil {
			return fmt.Errorf("%w (`ndfs status` has the cause)", err)
		}
		return nil
	}, nil)}, nil
}
