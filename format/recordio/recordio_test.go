package recordio

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf16"

	"ndfs/format"
	"ndfs/internal/testkit"
	"ndfs/internal/testkit/formattest"
)

var le = binary.LittleEndian

func part(flag uint32, content string) []byte {
	return formattest.Pack(le, magic, flag<<lengthBits|uint32(len(content)), content, make([]byte, -len(content)&3))
}

// The sample's records start at 0, 16, 24 and 56.
var (
	sample   = slices.Concat(part(whole, "hello"), part(whole, ""), part(first, "abcd"), part(middle, ""), part(last, "e"), part(first, ""), part(last, ""))
	payloads = []string{"hello", "", "abcd" + magic + magic + "e", magic}
)

func readAll(x *Index, file io.ReaderAt) (all []string, err error) {
	for i := range x.Len() {
		record, err := x.Record(file, i)
		if err != nil {
			return nil, err
		}
		payload, err := record.Read(file)
		if err != nil {
			return nil, err
		}
		all = append(all, string(payload))
	}
	return all, nil
}

func scanAll(data []byte) ([]string, error) {
	x, err := Scan(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		return nil, err
	}
	return readAll(x, bytes.NewReader(data))
}

func indexed(idx string, data []byte) (*Index, error) {
	return ReadIndex(iotest.OneByteReader(strings.NewReader(idx)), bytes.NewReader(data), int64(len(data)))
}

func TestScanJoinsParts(t *testing.T) {
	got, err := scanAll(sample)
	if err != nil || !slices.Equal(got, payloads) {
		t.Errorf("payloads = %q, %v", got, err)
	}
	for size := range sample {
		if got, err := scanAll(sample[:size]); !errors.Is(err, format.ErrCorrupt) && (err != nil || !slices.Equal(got, payloads[:len(got)])) {
			t.Errorf("the first %d bytes give %q, %v", size, got, err)
		}
	}
}

func TestPositionsAreKeys(t *testing.T) {
	x, err := Scan(bytes.NewReader(sample), int64(len(sample)))
	testkit.Must(t, err)
	for key, want := range map[string]bool{"0": true, "3": true, "4": false, "03": false, "+3": false, "-1": false, "": false} {
		if i, found := x.Find(key); found != want || found && x.Key(i) != key {
			t.Errorf("Find(%q) = %d, %v", key, i, found)
		}
	}
}

func TestWalkFetchesStartsSideBySide(t *testing.T) {
	const count = 100
	data := bytes.Repeat(part(whole, strings.Repeat("x", 100_000)), count)
	x, err := Scan(bytes.NewReader(data), int64(len(data)))
	testkit.Must(t, err)
	file, next := &formattest.Remote{ReaderAt: bytes.NewReader(data)}, 10
	testkit.Must(t, x.Walk(file, next, count, func(i int, record Record, file io.ReaderAt) error {
		start, err := record.Slice(0, 2).Read(file)
		if i != next || record.Size() != 100_000 || string(start) != "xx" {
			t.Errorf("in place of record %d came %d: %v, starting %q", next, i, record, start)
		}
		next++
		return err
	}))
	if next != count || file.RoundTrips != 1 || file.Fetched() > int64(len(data))/5 {
		t.Errorf("reached record %d with %d round trips and %d bytes", next, file.RoundTrips, file.Fetched())
	}
}

func TestDamagedRecords(t *testing.T) {
	for phrase, data := range map[string][]byte{
		"record 0: the file is cut short: at least 3 bytes":  sample[:10],
		"record 1: offset 16: expected a record's signature": append(part(whole, "hello"), "not a record"...),
		"flag 3":         part(last, ""),
		"flag 0":         append(part(first, ""), part(whole, "")...),
		"1 bytes cannot": append(part(first, "x"), part(last, "")...),
	} {
		_, err := scanAll(data)
		formattest.CheckError(t, err, format.ErrCorrupt, phrase)
	}
}

func TestEditedIndexReadsAsClean(t *testing.T) {
	const clean = "7\t24\nmy cat\t0\n10\t16\n7\t56\n"
	for name, idx := range map[string]string{
		"clean":            clean,
		"CRLF":             strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":               strings.ReplaceAll(clean, "\n", "\r"),
		"mark and blanks":  "\ufeff\n" + strings.ReplaceAll(clean, "\n", " \n\t\n"),
		"spaces, no end":   strings.TrimSpace(strings.ReplaceAll(clean, "7\t", "7   ")),
		"PowerShell's way": string(formattest.Pack(le, utf16.Encode([]rune("\ufeff"+clean)))),
	} {
		x, err := indexed(idx, sample)
		testkit.Must(t, err)
		got, err := readAll(x, bytes.NewReader(sample))
		if err != nil || !slices.Equal(got, []string{payloads[2], payloads[0], payloads[1], payloads[3]}) {
			t.Errorf("%s: payloads = %q, %v", name, got, err)
		}
		for key, want := range map[string]int{"7": 3, "my cat": 1, "10": 2, "8": -1, "": -1} {
			if i, found := x.Find(key); found != (want >= 0) || found && i != want {
				t.Errorf("%s: Find(%q) = %d, %v", name, key, i, found)
			}
		}
		if !x.Superseded(0) || x.Superseded(3) {
			t.Errorf("%s: the last record of a key must win", name)
		}
	}
}

func TestBadIndex(t *testing.T) {
	for idx, phrase := range map[string]string{
		"\n\n":                  "is empty",
		"0\t0\r\n\r\n1,16\r\n":  `line 3 of the .idx: expected a key, a tab and an offset, found "1,16"`,
		"0\t-4":                 "expected a key",
		"0\t1 016":              "expected a key",
		"0\t4\t16":              "expected a key",
		"0 4 16":                "expected a key",
		"0\t0.0":                "expected a key",
		"\"0\"\t\"0\"":          "expected a key",
		"0\t6":                  "not a multiple of 4",
		"0\t8":                  "expected a record's signature",
		"a\t0\nb\t56\nc\t100\n": "cut short in record b, or the .idx is another file's: at least 36 bytes",
	} {
		_, err := indexed(idx, sample)
		formattest.CheckError(t, err, format.ErrCorrupt, phrase)
	}
	_, err := ReadIndex(strings.NewReader(strings.Repeat("k", 70_000)+"\t0\n"), nil, 0)
	formattest.CheckError(t, err, format.ErrLimit, "a line of the .idx")

	outage := errors.New("outage")
	_, err = ReadIndex(io.MultiReader(strings.NewReader("0\t0\n1\t"), iotest.ErrReader(outage)), nil, 0)
	formattest.CheckError(t, err, outage)
}

func TestImageHeader(t *testing.T) {
	ids := [16]byte{}
	for _, tc := range []struct{ payload, labels, picture []byte }{
		{formattest.Pack(le, uint32(0), float32(3), ids, "jpeg"), formattest.Pack(le, float32(3)), []byte("jpeg")},
		{formattest.Pack(le, uint32(2), float32(0), ids, []float32{1, 2}), formattest.Pack(le, []float32{1, 2}), nil},
		{payload: formattest.Pack(le, uint32(2), float32(0), ids, "seven b")},
		{payload: make([]byte, 23)},
	} {
		file := bytes.NewReader(tc.payload)
		image, ok, err := Record{{Length: 2}, {Offset: 2, Length: int64(len(tc.payload) - 2)}}.Image(file)
		testkit.Must(t, err)
		labels, _ := image.Labels.Read(file)
		picture, _ := image.Picture.Read(file)
		if ok != (tc.labels != nil) || !bytes.Equal(labels, tc.labels) || !bytes.Equal(picture, tc.picture) {
			t.Errorf("%q gives %v, labels %q, picture %q", tc.payload, ok, labels, picture)
		}
	}
}

func FuzzIndex(f *testing.F) {
	f.Add(sample, "7\t24\r\nk\t0\n7\t56\n")
	f.Fuzz(func(t *testing.T, data []byte, idx string) {
		_, scanned := scanAll(data)
		x, listed := indexed(idx, data)
		if listed == nil {
			_, listed = readAll(x, bytes.NewReader(data))
			for i := range x.Len() {
				if at, found := x.Find(x.Key(i)); !found || (at != i) != x.Superseded(i) {
					t.Fatalf("record %d is found at %d, %v", i, at, found)
				}
			}
		}
		for _, err := range []error{scanned, listed} {
			if err != nil && !errors.Is(err, format.ErrCorrupt) && !errors.Is(err, format.ErrLimit) {
				t.Fatal(err)
			}
		}
	})
}
