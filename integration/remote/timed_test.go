package remote_test

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"ndfs/internal/testkit"
)

// piece is a range of a file. A negative offset counts from its end.
type piece struct {
	path   string
	offset int64
	want   []byte
}

// timedRead has another process read the pieces, which must hold the right bytes.
func timedRead(b *testing.B, pieces ...piece) time.Duration {
	b.Helper()
	var ranges [][]any
	var want uint32
	for _, p := range pieces {
		p.want = p.want[:len(p.want)&^3]
		ranges = append(ranges, []any{p.path, p.offset, len(p.want)})
		for i := 0; i < len(p.want); i += 4 {
			want += binary.LittleEndian.Uint32(p.want[i:])
		}
	}
	input, err := json.Marshal(ranges)
	testkit.Must(b, err)
	cmd := testkit.Command(b, testkit.Tool(b, "conda/bin/python"), "testdata/read.py")
	cmd.Stdin = bytes.NewReader(input)
	var seconds float64
	var sum uint32
	if _, err := fmt.Sscan(testkit.Output(b, cmd), &seconds, &sum); err != nil || sum != want {
		b.Fatalf("%s: the bytes add up to %d, want %d: %v", pieces[0].path, sum, want, err)
	}
	return time.Duration(seconds * float64(time.Second))
}
