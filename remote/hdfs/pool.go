package hdfs

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/colinmarc/hdfs/v2"

	"ndfs/remote"
)

// idleLimit is how long an unused client is kept. It is short, because even an
// idle client calls the namenode once a second.
const idleLimit = 5 * time.Second

// client is one HDFS client with its connections. Only one goroutine may use it at
// a time, because the library's client is not safe for concurrent use.
type client struct {
	*hdfs.Client
	*sockets
	login *login // kept alive for reconnections

	// opened is the file that was read last. Reusing it saves asking the namenode
	// where its blocks are.
	opened *openFile
	expiry *time.Timer
}

// pool keeps idle clients for reuse. A client that has met an outage or a standby
// namenode is discarded. A new client has fresh block locations, keys and
// credentials, whereas the old one would avoid the failed namenode for five
// seconds.
//
// The mutexes of pool, logins and stalledNodes are never held together.
type pool struct {
	options      hdfs.ClientOptions
	logins       logins
	stalledNodes stalledNodes

	mu     sync.Mutex // guards the rest
	idle   []*client
	active string // the namenode that answered last
	closed bool
}

func newPool(options hdfs.ClientOptions) *pool {
	return &pool{options: options}
}

// withClient runs work with a client from the pool, and then releases the client.
func withClient[T any](ctx context.Context, p *pool, work func(*client) (T, error)) (T, error) {
	c, result, err := acquire(ctx, p, work)
	if err == nil {
		p.release(c, nil)
	}
	return result, err
}

// acquire is like withClient, but the caller keeps the client if work succeeds,
// and must release it later. If ctx ends first, acquire returns at once, and work
// may still be running.
func acquire[T any](ctx context.Context, p *pool, work func(*client) (T, error)) (_ *client, none T, _ error) {
	if err := ctx.Err(); err != nil {
		return nil, none, err
	}
	c := p.take()
	var result T
	// A call to a KDC or a key server cannot be cancelled, so work runs in a
	// goroutine that can be abandoned.
	done := make(chan error)
	go func() {
		err := c.call(ctx, func() (err error) {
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

// call runs work, which uses the library, and classifies its error. The library
// takes no context, so if ctx ends, call interrupts work by closing the client's
// sockets. The client is then unusable.
func (c *client) call(ctx context.Context, work func() error) error {
	stop := context.AfterFunc(ctx, func() {
		if errors.Is(context.Cause(ctx), remote.ErrUnavailable) {
			c.noteStall()
		}
		c.closeAll()
	})
	_, err := recoverAsError(func() (struct{}, error) { return struct{}{}, work() })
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
		return &client{sockets: newSockets(&p.stalledNodes)}
	}
	c := p.idle[last]
	p.idle = slices.Delete(p.idle, last, last+1)
	c.expiry.Stop()
	return c
}

// release returns a client whose last call ended with err. The client is kept only
// if the namenode answered and the client dialed no second one.
func (p *pool) release(c *client, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	answered := c.Client != nil && c.lifetime.Err() == nil && (err == nil || errors.Is(err, fs.ErrNotExist))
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
	c.closeAll()
	if c.Client != nil {
		go c.Close() // Close would block during a lease renewal
	}
}

// connect connects the client to a namenode, unless it is connected already. If a
// cached Kerberos login is rejected, it tries once more with a fresh one.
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
		if err = c.open(c.withLogin(options)); !errors.Is(err, fs.ErrPermission) {
			break
		}
	}
	return err
}

// withLogin returns options for the client's login. The library puts an address's host
// in place of _HOST, so it gets the names of the principals, and dials the true ones.
func (c *client) withLogin(options hdfs.ClientOptions) hdfs.ClientOptions {
	options.KerberosClient = c.login.Client
	principal, given := options.KerberosServicePrincipleName, options.Addresses
	if !strings.Contains(principal, "_HOST") {
		return options
	}
	named := make([]string, len(given))
	for i, address := range given {
		named[i] = c.login.principalAddress(c.lifetime, principal, address)
	}
	options.Addresses = named
	options.NamenodeDialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
		return c.dialNamenode(ctx, network, given[slices.Index(named, address)])
	}
	return options
}

func (c *client) open(options hdfs.ClientOptions) (err error) {
	if c.Client, err = hdfs.NewClient(options); err == nil {
		return nil
	}
	if _, why, refused := strings.Cut(err.Error(), "SASL handshake: "); refused && !c.namenodes.broken.Load() && !kdcUnreachable(err) {
		return classifiedError{fmt.Errorf("%w: authenticating to the namenode: %s", fs.ErrPermission, why)}
	}
	return err
}

func (p *pool) activeFirst() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	first := max(0, slices.Index(p.options.Addresses, p.active))
	return slices.Concat(p.options.Addresses[first:], p.options.Addresses[:first])
}
