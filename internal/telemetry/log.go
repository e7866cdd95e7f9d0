// Package telemetry holds a daemon's log, its recent errors and its metrics.
package telemetry

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"log/syslog"
	"os"
	"runtime/debug"
	"strings"
	"sync"
	"time"

	"ndfs/internal/text"
)

// LogOptions say where the log goes: to Handler or File if one is set, else to
// syslog in the background, else to standard error.
type LogOptions struct {
	// Handler has its own level, so Level does not apply to it.
	Handler    slog.Handler
	File       string
	Background bool
	Level      slog.Level
}

// NewLog returns a logger that lasts as long as the process, and the list of
// recent warnings and errors that the logger keeps.
func NewLog(opts LogOptions) (*slog.Logger, *Problems, error) {
	handler, err := newHandler(opts)
	if err != nil {
		return nil, nil, err
	}
	problems := newProblems()
	return slog.New(&limitingHandler{handler, problems}), problems, nil
}

func newHandler(opts LogOptions) (slog.Handler, error) {
	options := &slog.HandlerOptions{Level: opts.Level}
	switch {
	case opts.Handler != nil:
		return opts.Handler, nil
	case opts.File != "":
		// Appending lets logrotate's copytruncate work.
		file, err := os.OpenFile(opts.File, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
		if err == nil {
			err = debug.SetCrashOutput(file, debug.CrashOptions{})
		}
		if err != nil {
			return nil, fmt.Errorf("cannot use the log file: %w", err)
		}
		return slog.NewTextHandler(escaping{file}, options), nil
	case opts.Background:
		sink := new(syslogSink)
		return syslogHandler{slog.NewTextHandler(escaping{sink}, options), sink}, nil
	}
	return slog.NewTextHandler(escaping{os.Stderr}, options), nil
}

// escaping takes a whole line at each Write. slog's own quoting lets DEL through.
type escaping struct{ io.Writer }

func (w escaping) Write(line []byte) (int, error) {
	_, err := io.WriteString(w.Writer, text.Escape(strings.TrimSuffix(string(line), "\n"))+"\n")
	return len(line), err
}

// syslogHandler tells its sink each record's level before the text arrives.
type syslogHandler struct {
	slog.Handler
	sink *syslogSink
}

func (h syslogHandler) Handle(ctx context.Context, record slog.Record) error {
	h.sink.mu.Lock()
	defer h.sink.mu.Unlock()
	h.sink.level, record.Time = record.Level, time.Time{} // syslog adds its own
	return h.Handler.Handle(ctx, record)
}

func (h syslogHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return syslogHandler{h.Handler.WithAttrs(attrs), h.sink}
}

func (h syslogHandler) WithGroup(name string) slog.Handler {
	return syslogHandler{h.Handler.WithGroup(name), h.sink}
}

type syslogSink struct {
	mu     sync.Mutex
	level  slog.Level
	writer *syslog.Writer
}

// Write connects when it can, since a mount from fstab may come before syslog.
func (s *syslogSink) Write(line []byte) (n int, err error) {
	if s.writer == nil {
		if s.writer, err = syslog.New(syslog.LOG_DAEMON, "ndfs"); err != nil {
			return 0, err
		}
	}
	send := s.writer.Debug
	switch {
	case s.level >= slog.LevelError:
		send = s.writer.Err
	case s.level >= slog.LevelWarn:
		send = s.writer.Warning
	case s.level >= slog.LevelInfo:
		send = s.writer.Info
	}
	return len(line), send(string(line))
}
