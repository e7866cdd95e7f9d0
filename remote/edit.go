package remote

import (
	"context"
	"io/fs"
	"time"
)

// Editor is a Store whose tree can be changed in other ways than by Create. Its errors
// wrap the errno that a local disk would give, such as ENOTEMPTY or EISDIR. A call
// succeeds if an attempt of its own took effect but the reply was lost.
type Editor interface {
	// Mkdir makes a directory in one that exists. It fails with errors.ErrUnsupported
	// in a store whose directories exist only through their files.
	Mkdir(ctx context.Context, path string) error
	// Remove deletes a file, a link or an empty directory.
	Remove(ctx context.Context, path string) error
	// Rename moves a file, a link or a directory, and replaces a file or an empty
	// directory. A new name always shows the old file or the whole new one. A store
	// that must copy makes all copies before it deletes anything.
	Rename(ctx context.Context, from, to string) error
	// SetAttrs changes those attributes that the store can keep, and ignores the others.
	SetAttrs(ctx context.Context, path string, attrs Attrs) error
	// Discard removes a leftover. One that is gone already is no error.
	Discard(ctx context.Context, leftover Leftover) error
}

// Attrs are changes to the attributes of a file or directory. A nil field changes nothing.
type Attrs struct {
	Mode    *fs.FileMode `json:"mode,omitempty"`
	ModTime *time.Time   `json:"mod_time,omitempty"`
}

// AttrWriter is a Writer whose file can have its attributes before anyone sees it.
type AttrWriter interface {
	// SetAttrs names the attributes that Commit is to give the file.
	SetAttrs(attrs Attrs)
}

// Leftover is something that stays in a store if the process dies during a write,
// such as a multipart upload or a temporary file.
type Leftover struct {
	// Path is the file that was being written, and ID has a meaning only to its store.
	Path string `json:"path"`
	ID   string `json:"id"`
}

type leftoverKey struct{}

// WithLeftovers returns a context under which Create, its Writer and Rename pass each
// possible leftover to record, before they put any bytes in it. If record fails, so does
// the call. record may be called from several goroutines at once.
func WithLeftovers(ctx context.Context, record func(Leftover) error) context.Context {
	return context.WithValue(ctx, leftoverKey{}, record)
}

// RecordLeftover is how a store calls the function of [WithLeftovers], if there is one.
func RecordLeftover(ctx context.Context, leftover Leftover) error {
	if record, ok := ctx.Value(leftoverKey{}).(func(Leftover) error); ok {
		return record(leftover)
	}
	return nil
}
