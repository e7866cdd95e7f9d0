package control

import (
	"log/slog"
	"path/filepath"
	"testing"
	"time"

	"ndfs/internal/fdconn"
	"ndfs/internal/testkit"
	"ndfs/internal/wire"
)

func TestAClientThatLeavesIsNoErrorOfTheDaemon(t *testing.T) {
	socket, err := Listen(filepath.Join(t.TempDir(), "s"), false)
	testkit.Must(t, err)
	failed := make(chan bool, 1)
	server := NewServer(socket, Options{
		Log:     slog.New(slog.DiscardHandler),
		Status:  func() ([]byte, error) { return []byte("{}"), nil },
		Observe: func(_ string, _ time.Duration, _ int64, isError bool) { failed <- isError },
	})
	server.Start()
	defer server.Close()

	// A client that only stops reading makes the reply fail before any hang-up is seen.
	client, err := wire.Dial(socket.Path)
	testkit.Must(t, err)
	defer client.Close()
	testkit.Must(t, client.CloseRead())
	testkit.Must(t, fdconn.New(client).Send(0, wire.Request{Version: wire.Version, Op: wire.OpStatus}))
	if <-failed {
		t.Error("the request was counted as an error")
	}
}
