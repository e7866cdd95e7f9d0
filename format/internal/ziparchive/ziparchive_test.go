package ziparchive

import (
	"archive/zip"
	"bytes"
	"errors"
	"io"
	"strings"
	"testing"

	"ndfs/format"
	"ndfs/internal/testkit"
	"ndfs/internal/testkit/formattest"
)

// readAll is a parser that also reads every member.
func readAll(file io.ReaderAt, size int64) (*format.Container, error) {
	archive, err := Read(file, size)
	if err != nil {
		return nil, err
	}
	container := &format.Container{Members: archive.Members, Skipped: archive.Skipped}
	for i := range archive.Members {
		content, err := contentOf(archive, i)
		if err != nil {
			return nil, err
		}
		container.Skipped = append(container.Skipped, format.Skipped{Name: archive.Members[i].Name, Reason: content})
	}
	return container, nil
}

func contentOf(archive *Archive, i int) (string, error) {
	stream, err := archive.Open(i)
	if err != nil {
		return "", err
	}
	content, err := io.ReadAll(stream)
	return string(content), err
}

func sample(method uint16) []byte {
	return formattest.Zip(method, "dir/", "", "a", "first", "b", strings.Repeat("second", 100))
}

// withField changes a field in the directory entry of the sample's last member.
func withField(data []byte, at int, value any) []byte {
	copy(data[bytes.LastIndex(data, []byte("PK\x01\x02"))+at:], formattest.Pack(le, value))
	return data
}

func TestMembers(t *testing.T) {
	for _, method := range []uint16{zip.Store, zip.Deflate} {
		read := formattest.Sound(t, readAll, sample(method)).Skipped
		if len(read) != 2 || read[0] != (format.Skipped{Name: "a", Reason: "first"}) || len(read[1].Reason) != 600 {
			t.Errorf("method %d: read %v", method, read)
		}
	}
	skipped := formattest.Parse(t, readAll, withField(sample(zip.Store), 10, uint16(12))).Skipped[0]
	if skipped.Name != "b" || !strings.Contains(skipped.Reason, "method 12") {
		t.Errorf("skipped %v", skipped)
	}
}

func TestDamage(t *testing.T) {
	for phrase, data := range map[string][]byte{
		`"b" failed its CRC`:              withField(sample(zip.Store), 16, uint32(1)),
		"inflates past its declared size": withField(sample(zip.Deflate), 24, uint32(599)),
		"not the 601 declared":            withField(sample(zip.Deflate), 24, uint32(601)),
		"cannot be inflated":              withField(sample(zip.Deflate), 20, uint32(3)),
		"cannot hold":                     withField(sample(zip.Deflate), 24, uint32(1<<30)),
		"out of range":                    withField(sample(zip.Store), 42, uint32(1<<20)),
		"overlap":                         withField(sample(zip.Store), 42, uint32(0)),
		"directory is damaged":            withField(sample(zip.Store), 0, uint32(0)),
	} {
		formattest.Refused(t, readAll, data, format.ErrCorrupt, phrase)
	}
}

func TestLimits(t *testing.T) {
	tail := func(count, length uint64) []byte {
		return formattest.Pack(le, end64Magic, [28]byte{}, count, length, uint64(0),
			locatorMagic, uint32(0), uint64(formattest.HollowSize-end64Bytes-locatorBytes-endBytes), uint32(1), endMagic, [18]byte{})
	}
	formattest.OverLimit(t, readAll, nil, tail(1<<32, 100), "zip members")
	formattest.OverLimit(t, readAll, nil, tail(1, 1<<32), "zip directory")
}

func TestCutOfAStreamedArchive(t *testing.T) {
	data := sample(zip.Store)
	data = data[:bytes.Index(data, []byte("second"))+250]
	file, size := bytes.NewReader(data), int64(len(data))
	_, err := Read(file, size)
	formattest.CheckError(t, err, format.ErrCorrupt, "cut short")

	err = FindCut(file, size, func(name string) (int64, bool) { return 600, name == "b" })
	formattest.CheckError(t, err, format.ErrCorrupt, `in member "b": at least 350 bytes are missing`)
	cut, _ := errors.AsType[*CutError](err)
	content, err := contentOf(cut.Whole, len(cut.Whole.Members)-1)
	testkit.Must(t, err)
	if content != "first" {
		t.Errorf("the last whole member holds %q", content)
	}
}

func FuzzRead(f *testing.F) { formattest.Fuzz(f, readAll, sample(zip.Store), sample(zip.Deflate)) }

func TestSeveralArchivesAreRefused(t *testing.T) {
	one, long := sample(zip.Store), "\x80\x02"+strings.Repeat("x", 100_000)
	for name, rest := range map[string]string{
		"the same again":    string(one),
		"another":           string(sample(zip.Deflate)),
		"one that is cut":   string(one[:100]),
		"a pickle":          "\x80\x02N.",
		"a long pickle":     long,
		"a pickle, and one": long + string(one),
	} {
		t.Run(name, func(t *testing.T) {
			formattest.Refused(t, readAll, []byte(string(one)+rest), format.ErrUnsupported, "several saves")
		})
	}
	if padded := formattest.Parse(t, readAll, append(one, make([]byte, 512)...)); len(padded.Members) != 2 {
		t.Errorf("an archive with padding has the members %v", padded.Members)
	}
}
