package control

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"path"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"time"

	"ndfs/accel"
	"ndfs/internal/fdconn"
	"ndfs/internal/tree"
)

// acceptPause is the wait after a failure to accept, as when descriptors run out.
const acceptPause = 100 * time.Millisecond

// Options configure a Server.
type Options struct {
	Tree *tree.Tree
	// Status makes the daemon's status, as JSON.
	Status func() ([]byte, error)
	Log    *slog.Logger
	// Observe counts a request.
	Observe func(op string, took time.Duration, bytes int64, failed bool)
	GPU     accel.Options
}

// Server answers the requests that come to a socket.
type Server struct {
	options Options
	socket  *Socket
	copies  *copies
	cancel  context.CancelFunc
	running sync.WaitGroup
}

// NewServer takes over a socket.
func NewServer(socket *Socket, options Options) *Server {
	return &Server{options: options, socket: socket, copies: newCopies(options.GPU), cancel: func() {}}
}

// Start answers in the background until Close.
func (s *Server) Start() {
	var ctx context.Context
	ctx, s.cancel = context.WithCancel(context.Background())
	s.running.Go(func() { s.accept(ctx) })
}

// Staged lists the copies on all GPUs, oldest first.
func (s *Server) Staged() []Staged { return s.copies.describe(s.copies.stager.Copies()) }

// Close ends all requests and the CUDA helper. What jobs have mapped stays valid.
func (s *Server) Close() {
	s.socket.Close()
	s.cancel()
	s.copies.stager.Close()
	s.running.Wait()
}

func (s *Server) accept(ctx context.Context) {
	for {
		socket, err := s.socket.listener.AcceptUnix()
		switch {
		case err == nil:
			s.running.Go(func() { s.converse(ctx, socket) })
		case errors.Is(err, net.ErrClosed):
			return
		default:
			s.options.Log.Warn("cannot accept a connection", "error", err)
			time.Sleep(acceptPause)
		}
	}
}

// session is one connection and its request.
type session struct {
	request
	conn   *fdconn.Conn
	caller *fdconn.Caller
	// owner is true if the peer is the user who runs the daemon.
	owner bool
	// lease, if set, lasts until the peer hangs up.
	lease *accel.Lease
}

func (s *session) close() {
	s.conn.Close()
	if s.lease != nil {
		s.lease.Release()
	}
}

func (s *session) send(e event, files ...*os.File) error { return s.conn.Send(0, e, files...) }

func (s *Server) converse(ctx context.Context, socket *net.UnixConn) {
	session := &session{conn: fdconn.New(socket)}
	defer session.close()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, session.conn.Close)

	err := s.admit(socket, session)
	if err == nil {
		session.caller = fdconn.NewCaller(session.conn)
		go func() {
			<-session.caller.Done()
			cancel()
		}()
		start := time.Now()
		err = guarded(func() error { return s.perform(ctx, session) })
		s.options.Observe("socket_"+session.Op, time.Since(start), 0, err != nil && ctx.Err() == nil)
	}
	if err != nil {
		s.refuse(ctx, session, err)
	} else if session.lease != nil {
		<-ctx.Done()
	}
}

func (s *Server) refuse(ctx context.Context, session *session, err error) {
	missing, level := errors.Is(err, fs.ErrNotExist), slog.LevelWarn
	if missing || ctx.Err() != nil || errors.Is(err, io.EOF) {
		level = slog.LevelDebug // the client's own doing
	}
	s.options.Log.Log(ctx, level, cmp.Or(session.Op, "a connection")+" failed", "path", string(session.Path), "error", err)
	// Otherwise the client has gone, or learns from the hang-up that the daemon is going.
	if ctx.Err() == nil {
		_ = session.send(event{Error: err.Error(), Missing: missing})
	}
}

// admit checks who has connected, and only then reads the request.
func (s *Server) admit(socket *net.UnixConn, session *session) error {
	user, err := peerUser(socket)
	if err != nil {
		return err
	}
	if session.owner = user == os.Geteuid(); !session.owner && !s.socket.public {
		return fmt.Errorf("only user %d may use this socket, since the daemon was started without --allow-other", os.Geteuid())
	}
	message, err := session.conn.Receive()
	if err != nil {
		return err
	}
	message.Close()
	err = message.Decode(&session.request)
	if session.Version != protocolVersion {
		return fmt.Errorf("the client speaks protocol %d and the daemon %d: install both from one release", session.Version, protocolVersion)
	}
	if err == nil && !slices.Contains([]string{opLoad, opShare, opAttach, opStage, opUnstage, opStatus}, session.Op) {
		return fmt.Errorf("unknown request %q", session.Op)
	}
	return err
}

func (s *Server) perform(ctx context.Context, session *session) error {
	switch session.Op {
	case opStatus:
		status, err := s.options.Status()
		if err != nil {
			return err
		}
		return session.send(event{Done: true, Status: status})
	case opAttach, opStage, opUnstage:
		// Whoever can map GPU memory can also write it.
		if !session.owner {
			return fmt.Errorf("only user %d, who runs the daemon, may share GPU memory: ndfs.load makes a private copy", os.Geteuid())
		}
	}
	name, err := withinTree(session.Path)
	if err != nil {
		return err
	}
	if err = s.performOn(ctx, session, name); err != nil && !strings.Contains(err.Error(), name) {
		return fmt.Errorf("%s: %w", name, err)
	}
	return err
}

func withinTree(given []byte) (string, error) {
	name := path.Clean(string(given))
	if path.IsAbs(name) || name == ".." || strings.HasPrefix(name, "../") {
		return "", fmt.Errorf("%s: with a socket, a path is relative to the daemon's source and lies within it", given)
	}
	return name, nil
}

func (s *Server) performOn(ctx context.Context, session *session, name string) error {
	if session.Op == opUnstage {
		return session.send(event{Done: true, Staged: s.copies.unstage(name, session.Device)})
	}
	node, err := s.options.Tree.Resolve(ctx, name)
	if err != nil {
		return err
	}
	selection, err := s.options.Tree.Select(ctx, node, session.Names)
	if err != nil {
		return err
	}
	defer selection.Close()
	if session.Op == opLoad || session.Op == opShare {
		return deliver(ctx, session, selection)
	}
	if session.Device == nil {
		return errors.New("the request names no device")
	}
	want, err := newWanted(name, session, selection)
	if err != nil {
		return err
	}
	if session.Op == opStage {
		return s.copies.stage(ctx, session, want)
	}
	return s.copies.attach(ctx, session, want)
}

var errInternal = errors.New("internal error")

// guarded keeps a panic to the request that caused it.
func guarded(work func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%w: %v\n%s", errInternal, cause, debug.Stack())
		}
	}()
	return work()
}
