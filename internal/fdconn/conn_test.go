package fdconn

import (
	"io"
	"os"
	"strings"
	"sync"
	"testing"

	"ndfs/internal/testkit"
)

func pair(t *testing.T) (*Conn, *Conn) {
	ours, file, err := Pair()
	testkit.Must(t, err)
	theirs, err := FromFile(file)
	testkit.Must(t, err)
	t.Cleanup(ours.Close)
	t.Cleanup(theirs.Close)
	return ours, theirs
}

func TestRepliesFindTheirCalls(t *testing.T) {
	const calls = 8
	ours, theirs := pair(t)
	caller := NewCaller(ours)
	var group sync.WaitGroup
	for i := range calls {
		group.Go(func() {
			// Longer than the socket's buffer, so that it is sent in parts.
			sent, received := strings.Repeat(string(rune('a'+i)), 300_000), ""
			reply, err := caller.Call(sent)
			if err != nil || reply.Decode(&received) != nil || received != sent {
				t.Errorf("call %d: got %.10q, %v", i, received, err)
			}
		})
	}
	for range calls {
		message, err := theirs.Receive()
		testkit.Must(t, err)
		var text string
		testkit.Must(t, message.Decode(&text))
		defer func() { testkit.Must(t, theirs.Send(message.Call, text)) }() // in reverse
	}
	t.Cleanup(group.Wait)
}

func TestFilesStayWithTheirMessage(t *testing.T) {
	ours, theirs := pair(t)
	reader, writer, err := os.Pipe()
	testkit.Must(t, err)
	defer reader.Close()
	testkit.Must(t, ours.Send(0, "without"))
	testkit.Must(t, ours.Send(0, "with", writer))
	testkit.Must(t, writer.Close())
	for files := range 2 {
		message, err := theirs.Receive()
		if err != nil || len(message.Files) != files {
			t.Fatalf("message %d has %d files, %v", files, len(message.Files), err)
		}
		for _, file := range message.Files {
			_, err = file.WriteString("through")
			testkit.Must(t, err)
		}
		message.Close()
	}
	if got, err := io.ReadAll(reader); string(got) != "through" {
		t.Errorf("read %q, %v", got, err)
	}
}

func TestBadFramesAreRefused(t *testing.T) {
	for frame, want := range map[string]string{
		"GET / HTTP/1.1\r\n": "at most",
		"\x02\x00\x00\x00\x00\x00\x00\x00\x01\x00\x00\x00{}": "0 of 1 descriptors",
		"\x09\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00{}": "EOF",
		"\x09\x00": "EOF",
	} {
		ours, theirs := pair(t)
		_, err := ours.socket.Write([]byte(frame))
		testkit.Must(t, err)
		ours.Close()
		if _, err := theirs.Receive(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", frame, err, want)
		}
	}
}

func TestCallEndsWithTheConnection(t *testing.T) {
	ours, theirs := pair(t)
	go func() {
		_, _ = theirs.Receive()
		theirs.Close()
	}()
	if _, err := NewCaller(ours).Call("unanswered"); err == nil {
		t.Error("a call without a reply succeeded")
	}
}
