package fs

import (
	"errors"
	"slices"
	"sync"
	"syscall"
	"time"

	"ndfs/internal/spool"
)

// A thread that is killed makes no second try.
const (
	// pinPoll is how often a pin's thread is looked for.
	pinPoll = 250 * time.Millisecond
	// pinLife is for a thread that cannot be seen. It is far longer than the kernel takes
	// to repeat an open.
	pinLife = time.Minute
)

// pins keeps spool files open between the two tries of an open for writing, so that the
// kernel's lookup finds them. Any open of the file ends a pin, since callers in another PID
// namespace cannot be told apart.
type pins struct {
	mu  sync.Mutex
	all []*pin
}

type pin struct {
	file  *spool.File
	close func()
}

// add takes over a file that was opened for a thread, and calls closeFile when the pin ends.
func (p *pins) add(file *spool.File, thread uint32, closeFile func()) {
	added := &pin{file, closeFile}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.all = append(p.all, added)
	go func() {
		for began := time.Now(); p.has(added); time.Sleep(pinPoll) {
			if time.Since(began) >= pinLife || thread != 0 && errors.Is(syscall.Kill(int(thread), 0), syscall.ESRCH) {
				p.end(func(other *pin) bool { return other == added })
				return
			}
		}
	}()
}

func (p *pins) has(wanted *pin) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Contains(p.all, wanted)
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
	p.mu.Unlock() // a close may wait for the store
	ended.close()
}
