// Package formats lists the formats that ndfs reads, and picks one for a file.
//
// A file's content decides its format. Its name decides only whether a tree shows
// it as a container, and whether it may be in a format that has no signature.
package formats

import (
	"io"
	"slices"
	"strings"

	"ndfs/format"
	"ndfs/format/gguf"
	"ndfs/format/idx"
	"ndfs/format/mxnet"
	"ndfs/format/npy"
	"ndfs/format/npz"
	"ndfs/format/onnx"
	"ndfs/format/recordio"
	"ndfs/format/safetensors"
)

// table is tried in order. A safetensors file starts with a length, which can
// spell the signature of RecordIO, an MXNet list, gzip or IDX, so it comes first.
var table = []row{
	{endings: []string{".safetensors"}, fileEndings: []string{".sft"}, probe: signature(safetensors.Match), parse: alone(safetensors.Parse)},
	{fileEndings: []string{".nemo"}, probe: probeTar, tar: true}, // starts with a name, which can spell anything
	{endings: []string{".rec"}, probe: signature(recordio.Match), records: true},
	{endings: []string{".params", ".nd", ".ndarray"}, probe: signature(mxnet.Match), parse: alone(mxnet.Parse)},
	{endings: []string{".gguf"}, probe: signature(gguf.Match), parse: alone(gguf.Parse)},
	{probe: signature(npy.Match), parse: alone(npy.Parse)},
	{endings: []string{".npz"}, probe: signature(npz.Match), parse: alone(npz.Parse)},
	{endings: []string{".pt", ".pth"}, sharedEndings: []string{".bin", ".ckpt"}, fileEndings: []string{".pth.tar", ".pt.tar"}, probe: probeTorch, parse: alone(parseTorchOrNpz)},
	{endings: []string{"-ubyte", "-ubyte.gz"}, probe: probeIDX, parse: alone(idx.Parse)},
	{endings: []string{mshadowEnding}}, // no signature: see Options
	{fileEndings: []string{".onnx"}, probe: probeONNX, unsigned: true, parse: onnx.Parse},
	{set: &manifestSets},
	{set: &dcpSets},
	{set: &splitGGUFSets},
}

// row describes one format: of tensors, of records, or of a set of files.
type row struct {
	// endings, in lower case, make a file a container in a tree.
	endings []string
	// sharedEndings do so only if probe is certain, since any file may have them.
	sharedEndings []string
	// fileEndings mark a checkpoint too, but a tree shows it as a file.
	fileEndings []string
	// probe looks at the first HeadBytes of a file, or all of a shorter one.
	probe func(head []byte, size int64) confidence
	// unsigned means that a file with one of fileEndings is parsed even if no probe accepts it.
	unsigned bool

	// At most one of these is set. A result of parse may name other files, in its Files.
	parse   func(format.File) (*format.Container, error)
	records bool
	tar     bool
	set     *SetFormat
}

type parser func(file io.ReaderAt, size int64) (*format.Container, error)

// alone adapts the parser of a format whose files stand alone.
func alone(parse parser) func(format.File) (*format.Container, error) {
	return func(file format.File) (*format.Container, error) { return parse(file.ReaderAt, file.Size) }
}

// HasContainerEnding reports whether a file of this name is taken for a container.
func HasContainerEnding(name string) bool {
	return slices.ContainsFunc(table, func(r row) bool { return endsInAny(name, r.endings) })
}

// HasSharedEnding reports whether IsContainer decides for a file of this name.
func HasSharedEnding(name string) bool {
	return slices.ContainsFunc(table, func(r row) bool { return endsInAny(name, r.sharedEndings) })
}

// HasFileEnding reports whether this name is that of a checkpoint which a tree shows as a file.
func HasFileEnding(name string) bool {
	return slices.ContainsFunc(table, func(r row) bool { return endsInAny(name, r.fileEndings) })
}

func endsInAny(name string, endings []string) bool {
	name = strings.ToLower(name)
	return slices.ContainsFunc(endings, func(ending string) bool { return strings.HasSuffix(name, ending) })
}
