package hdfs

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/colinmarc/hdfs/v2"

	"ndfs/remote"
)

// idleLimit is short because each client calls the namenode once a second.
const idleLimit = 5 * time.Second

// client has one user at a time, since the library's are not safe for more.
type client struct {
	*hdfs.Client
	*sockets
	login *login // kept alive for reconnections

	// opened is the file last read, which knows where its blocks are.
	opened *hdfs.FileReader
	expiry *time.Timer
}

// pool lends clients. One that has met an outage or a standby is never lent
// again: its successor has fresh block locations, keys and credentials, and
// does not avoid a namenode for five seconds.
type pool struct {
	options hdfs.ClientOptions
	logins  logins
	shunned shunned

	mu     sync.Mutex
	idle   []*client
	active string // the namenode that answered last
	closed bool
}

func newPool(options hdfs.ClientOptions) *pool {
	return &pool{options: options, shunned: shunned{turns: map[string]int{}}}
}

// borrow lends a client for one piece of work.
func borrow[T any](ctx context.Context, p *pool, work func(*client) (T, error)) (T, error) {
	c, result, err := lend(ctx, p, work)
	if err == nil {
		p.release(c, nil)
	}
	return result, err
}

// lend is borrow for work that goes on: unless it fails, the caller must release the client.
func lend[T any](ctx context.Context, p *pool, work func(*client) (T, error)) (_ *client, none T, _ error) {
	if err := ctx.Err(); err != nil {
		return nil, none, err
	}
	c := p.take()
	var result T
	// Calls to a KDC or a key server cannot be interrupted, only left behind.
	done := make(chan error)
	go func() {
		err := c.guard(ctx, func() (err error) {
			if err = p.connect(c); err == nil {
				result, err = work(c)
			}
			return err
		})
		select {
		case done <- err:
		case <-ctx.Done():
			c.discard()
		}
	}()
	select {
	case <-ctx.Done():
		return nil, none, ctx.Err()
	case err := <-done:
		if err != nil {
			p.release(c, err)
			return nil, none, err
		}
		return c, result, nil
	}
}

// guard runs calls of the library until ctx ends, and classifies their error.
func (c *client) guard(ctx context.Context, work func() error) error {
	stop := context.AfterFunc(ctx, func() {
		if errors.Is(context.Cause(ctx), remote.ErrUnavailable) {
			c.stalled()
		}
		c.sever()
	})
	_, err := recovered(func() (struct{}, error) { return struct{}{}, work() })
	if !stop() {
		return ctx.Err()
	}
	var user string
	if c.Client != nil {
		user = c.User()
	}
	return classify(err, user)
}

func (p *pool) take() *client {
	p.mu.Lock()
	defer p.mu.Unlock()
	last := len(p.idle) - 1
	if last < 0 {
		return &client{sockets: newSockets(&p.shunned)}
	}
	c := p.idle[last]
	p.idle = slices.Delete(p.idle, last, last+1)
	c.expiry.Stop()
	return c
}

// release takes back a client whose work ended with err.
func (p *pool) release(c *client, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	answered := c.Client != nil && c.life.Err() == nil && (err == nil || errors.Is(err, fs.ErrNotExist))
	if answered {
		p.active = *c.namenodes.address.Load()
	}
	if p.closed || !answered || c.namenodes.dials.Load() > 1 {
		c.discard()
		return
	}
	p.idle = append(p.idle, c)
	c.expiry = time.AfterFunc(idleLimit, func() { p.expire(c) })
}

func (p *pool) expire(c *client) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if i := slices.Index(p.idle, c); i >= 0 {
		p.idle = slices.Delete(p.idle, i, i+1)
		c.discard()
	}
}

func (p *pool) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, c := range p.idle {
		c.discard()
	}
	p.idle, p.closed = nil, true
}

func (c *client) discard() {
	c.sever()
	if c.Client != nil {
		go c.Close() // which waits for a renewal under way
	}
}

// connect reaches a namenode, unless the client has.
func (p *pool) connect(c *client) (err error) {
	if c.Client != nil {
		return nil
	}
	options := p.options
	options.Addresses = p.activeFirst()
	options.NamenodeDialFunc, options.DatanodeDialFunc = c.dialNamenode, c.dialDatanode
	if options.KerberosClient == nil {
		return c.open(options)
	}
	for fresh := false; !fresh; {
		if c.login, fresh, err = p.logins.get(c.login); err != nil {
			return err
		}
		options.KerberosClient = c.login.Client
		if err = c.open(options); !errors.Is(err, fs.ErrPermission) {
			break
		}
	}
	return err
}

func (c *client) open(options hdfs.ClientOptions) (err error) {
	if c.Client, err = hdfs.NewClient(options); err == nil {
		return nil
	}
	if _, why, refused := strings.Cut(err.Error(), "SASL handshake: "); refused && !c.namenodes.broken.Load() && !kdcUnreachable(err) {
		return verdict{fmt.Errorf("%w: authenticating to the namenode: %s", fs.ErrPermission, why)}
	}
	return err
}

func (p *pool) activeFirst() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	first := max(0, slices.Index(p.options.Addresses, p.active))
	return slices.Concat(p.options.Addresses[first:], p.options.Addresses[:first])
}
