package formats

import (
	"bytes"
	"fmt"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"ndfs/format"
)

// The signatures of compressed streams that joblib can write too.
const (
	xzSignature   = "\xfd7zXZ\x00"
	lzmaSignature = "\x5d\x00\x00"
	lz4Signature  = "\x04\x22\x4d\x18"
)

// wrappings are archives and old formats, which may hold a checkpoint.
var wrappings = []struct {
	offset          int
	signature, what string
}{
	{0, "\x28\xb5\x2f\xfd", "a zstd stream; unpack it first"},
	{0, xzSignature, "an xz stream; unpack it first"},
	{4, "\x00\xff\xff\xff\xff\xff\xff\xff\xff", "an LZMA stream; unpack it first"},
	{0, lz4Signature, "an LZ4 stream; unpack it first"},
	{4, "1AY&SY", "a bzip2 stream; unpack it first"},
	{0, "7z\xbc\xaf\x27\x1c", "a 7-Zip archive; unpack it first"},
	{0, "lmgg", ggml},
	{0, "tjgg", ggml},
}

const ggml = "a GGML file, the forerunner of GGUF; convert it with convert_llama_ggml_to_gguf.py of llama.cpp"

var (
	lfsPointer = regexp.MustCompile(`(?s)^version https://(?:git-lfs|hawser)\.github\.com/spec/(?:.*\nsize (\d+))?`)
	htmlPage   = regexp.MustCompile(`(?i)<(?:!doctype html|html|head|body)\b`)
	htmlTitle  = regexp.MustCompile(`(?i)<title>\s*([^<]+?)\s*<`)
	// The rest of a store's error document may quote a key or a signature.
	xmlCode = regexp.MustCompile(`<Code>(\w+)</Code>`)
)

// accident says what a file without a known signature is, or returns nil.
func accident(head []byte, size int64) error {
	if HoldsRecords(head, size) {
		return fmt.Errorf("a RecordIO file, which holds records and not tensors: %w", format.ErrUnsupported)
	}
	for _, f := range wrappings {
		if bytes.HasPrefix(head[min(f.offset, len(head)):], []byte(f.signature)) {
			return fmt.Errorf("%s: %w", f.what, format.ErrUnsupported)
		}
	}
	if err := failedDownload(head); err != nil {
		return err
	}
	switch text := textOf(head); {
	case strings.HasPrefix(text, "{"):
		return fmt.Errorf("JSON text, not a file of tensors: %w", format.ErrCorrupt)
	// The head may end within a character.
	case len(text) >= minSignedBytes && len(text)-len(strings.ToValidUTF8(text, "")) < utf8.UTFMax:
		return fmt.Errorf("plain text, not a file of tensors: %w", format.ErrCorrupt)
	}
	return nil
}

func isPickle(head []byte) bool {
	return len(head) > 2 && head[0] == 0x80 && 2 <= head[1] && head[1] <= 5 && head[2] != 0
}

// textOf returns "" for a head that has control characters.
func textOf(head []byte) string {
	if bytes.ContainsFunc(head, func(r rune) bool { return unicode.IsControl(r) && !unicode.IsSpace(r) }) {
		return ""
	}
	return strings.TrimSpace(strings.TrimPrefix(string(head), "\ufeff"))
}

// failedDownload returns an error if a file that starts with head stands in for
// one that never arrived, whatever that was.
func failedDownload(head []byte) error {
	if what := standIn(head); what != "" {
		return fmt.Errorf("%s: %w", what, format.ErrCorrupt)
	}
	return nil
}

func standIn(head []byte) string {
	switch text := textOf(head); {
	case len(head) == 0:
		return "the file is empty"
	case len(bytes.Trim(head, "\x00")) == 0:
		return "the file starts with zeros where its header belongs; it is not completely written"
	case lfsPointer.MatchString(text):
		return "a Git LFS pointer" + detail(" to %s bytes", lfsPointer, text) + ", not the file itself; run git lfs pull"
	case strings.HasPrefix(text, "/annex/objects/"):
		return "a git-annex pointer, not the file itself; run git annex get"
	case strings.HasPrefix(text, "<") && htmlPage.MatchString(text):
		return "an HTML page" + detail(" (%.80q)", htmlTitle, text) + " was saved under the file's name"
	case strings.HasPrefix(text, "<"):
		return "an XML page" + detail(" (%.80s)", xmlCode, text) + " was saved under the file's name"
	}
	return ""
}

// detail formats what the pattern's group finds in text, if anything.
func detail(layout string, pattern *regexp.Regexp, text string) string {
	if found := pattern.FindStringSubmatch(text); found != nil && found[1] != "" {
		return fmt.Sprintf(layout, found[1])
	}
	return ""
}

// minSignedBytes is the length of the longest signature, legacy PyTorch's.
const minSignedBytes = 15

const readable = "safetensors, PyTorch, GGUF, ONNX, NumPy, MXNet, IDX and RecordIO files, and folders of torch.distributed.checkpoint"

func unknown(head []byte, size int64) error {
	if size < minSignedBytes {
		return fmt.Errorf("the file is cut short, or holds no tensors: it has only the %d bytes %q: %w", size, head, format.ErrCorrupt)
	}
	return fmt.Errorf("the file starts with % x, which is no known format; ndfs reads %s: %w", head[:8], readable, format.ErrUnsupported)
}
