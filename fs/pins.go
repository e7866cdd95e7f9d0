package fs

import (
	"slices"
	"sync"
	"time"

	"ndfs/internal/spool"
)

// pinLife is far longer than the kernel takes to repeat an open. It ends the pin of a
// caller that was killed.
const pinLife = time.Minute

// pins keeps spool files open between the two tries of an open for writing, so that the
// kernel's lookup finds them. It does not go by thread, since callers in another PID
// namespace cannot be told apart.
type pins struct {
	mu  sync.Mutex
	all []*pin
}

type pin struct {
	file   *spool.File
	close  func()
	expiry *time.Timer
}

// add takes over an open file, and calls closeFile when the pin ends.
func (p *pins) add(file *spool.File, closeFile func()) {
	added := &pin{file: file, close: closeFile}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.all = append(p.all, added)
	added.expiry = time.AfterFunc(pinLife, func() { p.end(func(other *pin) bool { return other == added }) })
}

// release ends the oldest pin of a file, if it has one.
func (p *pins) release(file *spool.File) { p.end(func(other *pin) bool { return other.file == file }) }

func (p *pins) end(matches func(*pin) bool) {
	p.mu.Lock()
	i := slices.IndexFunc(p.all, matches)
	if i < 0 {
		p.mu.Unlock()
		return
	}
	ended := p.all[i]
	p.all = slices.Delete(p.all, i, i+1)
	p.mu.Unlock()
	ended.expiry.Stop()
	ended.close()
}
