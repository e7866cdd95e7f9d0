package extent

import (
	"context"
	"errors"
	"os"
	"sync"
)

// ErrNotShareable means that no file holds an extent's bytes as they are, or
// that there is no room to keep them there. The caller copies them instead.
var ErrNotShareable = errors.New("not shareable")

// Pinner is a Source whose bytes lie in a file that other processes can map.
type Pinner interface {
	// Pin returns a read-only file from pins, and where in it the range
	// starts. The range stays as it is while any process has that open file
	// description, by a descriptor or a mapping.
	Pin(ctx context.Context, pins *Pins, off, n int64) (*os.File, int64, error)
}

// Pin is Pinner.Pin for all of e.
func (e Extent) Pin(ctx context.Context, pins *Pins) (*os.File, int64, error) {
	source, ok := e.Source.(Pinner)
	if !ok || e.Length == 0 {
		return nil, 0, ErrNotShareable
	}
	return source.Pin(ctx, pins, e.Offset, e.Length)
}

// Pins owns the files opened for one recipient, one for each source however
// many ranges are pinned. The zero value is ready, and safe for concurrent use.
type Pins struct {
	mu    sync.Mutex
	files map[Pinner]*os.File
}

// File returns the source's file, calling open the first time.
func (p *Pins) File(source Pinner, open func() (*os.File, error)) (*os.File, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if file, ok := p.files[source]; ok {
		return file, nil
	}
	file, err := open()
	if err != nil {
		return nil, err
	}
	if p.files == nil {
		p.files = make(map[Pinner]*os.File)
	}
	p.files[source] = file
	return file, nil
}

// Close closes this process's descriptors. Those passed on keep their pins.
func (p *Pins) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, file := range p.files {
		_ = file.Close() // read-only
	}
	p.files = nil
}
