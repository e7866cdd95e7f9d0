// Package control is the server of the daemon's Unix socket. Through it, jobs get
// tensors as descriptors and offsets, and commands reach a mount's tree without
// FUSE. Package wire describes the protocol.
//
// Each connection has a goroutine and a context of its own. The context ends when
// the client hangs up or the server closes, and all work for that client then stops.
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
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"ndfs/internal/browse"
	"ndfs/internal/errkind"
	"ndfs/internal/fdconn"
	"ndfs/internal/tree"
	"ndfs/internal/wire"
)

// acceptPause is the wait after a failure to accept, as when descriptors run out.
const acceptPause = 100 * time.Millisecond

// Listener is where connections come from: a Socket, or an Inherited one.
type Listener interface {
	// accept returns net.ErrClosed when no more will come.
	accept() (*net.UnixConn, error)
	// retire accepts only those who are connecting just now.
	retire()
	// isPublic reports whether other users may connect.
	isPublic() bool
	Close()
}

// Options configure a Server.
type Options struct {
	// Find returns the place that a request's path names. It forgets what the store has
	// said so far, since a job that has just saved a file must not get the version before.
	Find func(ctx context.Context, name string) (browse.Direct, error)
	// AnyPath is true for a private daemon. Its paths are whole PATHs, and do not start at
	// the root of one tree. It answers only jobs, and needs no Status.
	AnyPath bool
	// Status returns the daemon's status, as JSON.
	Status func() ([]byte, error)
	Log    *slog.Logger
	// Observe counts a request.
	Observe func(op string, took time.Duration, bytes int64, failed bool)
	// Stager may be nil. The server closes it.
	Stager Stager
}

// Server answers the requests that come to a socket.
type Server struct {
	options  Options
	listener Listener
	cancel   context.CancelFunc
	running  sync.WaitGroup
	// unanswered counts the listener, and each connection until it has its whole answer.
	unanswered sync.WaitGroup
	closing    sync.Once
}

// NewServer takes over a listener.
func NewServer(listener Listener, options Options) *Server {
	return &Server{options: options, listener: listener, cancel: func() {}}
}

// Start answers requests in the background, until Close.
func (s *Server) Start() {
	var ctx context.Context
	ctx, s.cancel = context.WithCancel(context.Background())
	s.unanswered.Add(1)
	s.running.Go(func() {
		defer s.unanswered.Done()
		s.accept(ctx)
	})
}

// Drain gives up the socket at once. When the requests under way are answered, it
// closes the server, and then the channel. It does not wait for the jobs that have
// mapped a GPU copy, since their memory stays valid.
func (s *Server) Drain() <-chan struct{} {
	s.listener.retire()
	drained := make(chan struct{})
	go func() {
		s.unanswered.Wait()
		s.Close()
		close(drained)
	}()
	return drained
}

// Close ends all requests, and waits for them. What jobs have mapped stays valid.
func (s *Server) Close() {
	s.closing.Do(func() {
		s.listener.Close()
		s.cancel()
		if s.options.Stager != nil {
			s.options.Stager.Close()
		}
		s.running.Wait()
	})
}

func (s *Server) accept(ctx context.Context) {
	for {
		socket, err := s.listener.accept()
		switch {
		case err == nil:
			s.unanswered.Add(1)
			s.running.Go(func() { s.serveConnection(ctx, socket) })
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
	wire.Request
	conn   *fdconn.Conn
	caller *fdconn.Caller
	// isOwner is true if the peer is the user who runs the daemon.
	isOwner bool
	// release, if set, gives up a GPU copy. It runs when the peer hangs up.
	release func()
}

func (s *session) close() {
	s.conn.Close()
	if s.release != nil {
		s.release()
	}
}

func (s *session) send(event wire.Event, files ...*os.File) error {
	return orClientLeft(s.conn.Send(0, event, files...))
}

var errClientLeft = errors.New("the client has left")

// orClientLeft marks an error of the connection that means a hang-up. A send may meet
// that before the context has ended. The same errors from a store are the daemon's own.
func orClientLeft(err error) error {
	for _, hangUp := range []error{io.EOF, io.ErrUnexpectedEOF, syscall.EPIPE, syscall.ECONNRESET, net.ErrClosed} {
		if errors.Is(err, hangUp) {
			return errkind.Mark(err, errClientLeft)
		}
	}
	return err
}

func (s *Server) serveConnection(ctx context.Context, socket *net.UnixConn) {
	answered := sync.OnceFunc(s.unanswered.Done)
	defer answered()
	session := &session{conn: fdconn.New(socket)}
	defer session.close()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, session.conn.Close)

	err := s.readRequest(socket, session)
	if err == nil && session.Op == wire.OpBrowse {
		if root, err := s.options.Find(ctx, "."); err == nil && session.send(wire.Event{Done: true}) == nil {
			browse.Serve(ctx, session.conn, browse.ServeOptions{Tree: root.Tree, Cache: root.Cache, Report: s.reportCall})
		}
		return
	}
	if err == nil {
		session.caller = fdconn.NewCaller(session.conn)
		go func() {
			<-session.caller.Done()
			cancel()
		}()
		if session.Op == wire.OpRecords {
			answered() // it lasts as long as a job, which connects again if the daemon ends
		}
		start := time.Now()
		err = errkind.CatchPanic(func() error { return s.answer(ctx, session) })
		s.options.Observe("socket_"+session.Op, time.Since(start), 0, err != nil && !isClientsDoing(ctx, err))
	}
	if err != nil {
		s.logFailure(ctx, cmp.Or(session.Op, "a connection"), string(session.Path), err)
		// After ctx has ended, either the client has gone, or the hang-up tells it that the daemon is ending.
		if ctx.Err() == nil {
			_ = session.send(wire.Event{Failure: wire.FailureOf(err)})
		}
	} else if session.release != nil {
		answered()
		<-ctx.Done()
	}
}

func (s *Server) reportCall(ctx context.Context, op, name string, took time.Duration, err error) {
	s.options.Observe("socket_"+op, took, 0, err != nil && !isClientsDoing(ctx, err))
	if err != nil {
		s.logFailure(ctx, op, name, err)
	}
}

// logFailure keeps what the client caused out of the recent errors, except for a
// view that cannot exist, which the mount reports there too.
func (s *Server) logFailure(ctx context.Context, op, name string, err error) {
	switch log := s.options.Log; {
	case errors.Is(err, tree.ErrImpossible):
		log.Warn("no such view", "path", name, "error", err)
	case isClientsDoing(ctx, err):
		log.Debug(op+" failed", "path", name, "error", err)
	default:
		log.Warn(op+" failed", "path", name, "error", err)
	}
}

// isClientsDoing reports whether the client asked for the wrong thing, or left.
func isClientsDoing(ctx context.Context, err error) bool {
	return ctx.Err() != nil || errors.Is(err, errClientLeft) || errors.Is(err, fs.ErrInvalid) || errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.EISDIR)
}

// readRequest checks who has connected before it reads anything.
func (s *Server) readRequest(socket *net.UnixConn, session *session) error {
	user, err := peerUser(socket)
	if err != nil {
		return err
	}
	if session.isOwner = user == os.Geteuid(); !session.isOwner && !s.listener.isPublic() {
		err := fmt.Errorf("only user %d may use this socket, since the daemon was started without --allow-other", os.Geteuid())
		return errkind.Mark(err, fs.ErrPermission)
	}
	message, err := session.conn.Receive()
	if err != nil {
		return orClientLeft(err)
	}
	message.Close()
	err = message.Decode(&session.Request)
	switch {
	case session.Version != wire.Version:
		return fmt.Errorf("the client speaks protocol %d and the daemon %d: install both from one release", session.Version, wire.Version)
	case err != nil:
		return err
	}
	return s.checkRequest(&session.Request)
}

// The operations that jobs ask for, and those that commands do.
var (
	readingOps = []string{wire.OpLoad, wire.OpShare, wire.OpChoose, wire.OpAttach, wire.OpRecords}
	commandOps = []string{wire.OpStage, wire.OpUnstage, wire.OpStatus, wire.OpBrowse}
)

// checkRequest also cleans the path. An unknown operation is refused here, so that
// it never becomes the label of a metric.
func (s *Server) checkRequest(r *wire.Request) error {
	switch {
	case !slices.Contains(readingOps, r.Op) && (s.options.AnyPath || !slices.Contains(commandOps, r.Op)):
		return fmt.Errorf("unknown request %q", r.Op)
	case s.options.AnyPath:
		return nil
	}
	name := path.Clean(string(r.Path))
	if path.IsAbs(name) || name == ".." || strings.HasPrefix(name, "../") {
		return fmt.Errorf("%s: with a socket, a path is relative to the daemon's source and lies within it", r.Path)
	}
	r.Path = []byte(name)
	return nil
}

func (s *Server) answer(ctx context.Context, session *session) error {
	switch session.Op {
	case wire.OpStatus:
		status, err := s.options.Status()
		if err != nil {
			return err
		}
		return session.send(wire.Event{Done: true, Status: status})
	case wire.OpLoad, wire.OpShare:
		return s.withSelection(ctx, session, func(selection *tree.Selection) error { return session.deliver(ctx, selection) })
	case wire.OpRecords:
		return s.serveRecords(ctx, session)
	case wire.OpChoose:
		return s.withSelection(ctx, session, func(selection *tree.Selection) error { return session.deliverChosen(ctx, selection) })
	}
	return s.useGPU(ctx, session)
}

// find returns the node that a request names, and its place.
func (s *Server) find(ctx context.Context, session *session) (browse.Direct, tree.Node, error) {
	at, err := s.options.Find(ctx, string(session.Path))
	if err != nil {
		return at, nil, err
	}
	node, err := at.Tree.Resolve(ctx, at.Path)
	return at, node, err
}

// withSelection passes the tensors of the request to use. Its error names the path.
func (s *Server) withSelection(ctx context.Context, session *session, use func(*tree.Selection) error) error {
	at, node, err := s.find(ctx, session)
	if err != nil {
		return err
	}
	selection, err := at.Tree.Select(ctx, node, session.Names)
	switch {
	case errors.Is(err, tree.ErrUnreadable) || errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.EISDIR):
		return err // these name their file already
	case errors.Is(err, tree.ErrNoTensors):
		err = errkind.Mark(err, syscall.EISDIR)
	case err == nil:
		defer selection.Close()
		if !session.Strings {
			selection.SkipStrings("only NumPy on the CPU has strings")
		}
		if err = tree.CheckSkipped(selection.Skipped, selection.Warnings, len(selection.Tensors), false); err == nil {
			err = use(selection)
		}
	}
	if err != nil && at.Name != "." {
		return fmt.Errorf("%s: %w", at.Name, err)
	}
	return err
}
