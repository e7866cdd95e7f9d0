package formats

import (
	"bytes"
	"compress/bzip2"
	"compress/gzip"
	"compress/zlib"
	"fmt"
	"io"
	"path"
	"regexp"
	"slices"
	"strings"

	"ndfs/format"
)

// sampleBytes is how much of each end of a refused file is searched for its format.
const sampleBytes = 64 << 10

// sample is what a refused file is known by.
type sample struct {
	// name is the last part of the path, in lower case.
	name       string
	head, tail []byte
}

const (
	saveArrays   = "and save the arrays with numpy.savez or safetensors.numpy.save_file"
	pictureUsage = "ndfs reads tensors, so decode it with an image library and save it with numpy.save"
)

// foreignFormats are sound files of kinds that ndfs does not read. The first match wins.
var foreignFormats = []struct {
	what, advice string
	matches      func(sample) bool
}{
	{"a Keras model", "load it with keras.saving.load_model, call get_weights(), " + saveArrays, isKeras},
	{"a program of torch.export (.pt2)", "load it with torch.export.load, and torch.save its state_dict", zipOf("/archive_format", "/models/")},
	{"a torch.package archive", "if you trust it, load its model with torch.package.PackageImporter, and torch.save the state_dict()", zipOf("/.data/extern_modules")},
	{"an HDF5 file", "open it with h5py, or with Keras if it is a model, " + saveArrays, isHDF5},
	{"a TFLite model", "read its tensors with tf.lite.Interpreter " + saveArrays + ", or convert it to ONNX with tf2onnx", hasAt(4, "TFL3")},
	{"the index of a TensorFlow checkpoint", "read the checkpoint with tf.train.load_checkpoint, " + saveArrays, isTensorFlowIndex},
	{"the data of a TensorFlow checkpoint", "read the checkpoint with tf.train.load_checkpoint, " + saveArrays, isTensorFlowData},
	{"a TensorFlow SavedModel", "load it with tf.saved_model.load, " + saveArrays, func(s sample) bool { return s.name == "saved_model.pb" && hasAt(0, "\x08")(s) }},
	{"a Flax checkpoint (MessagePack)", "read it with flax.serialization.msgpack_restore, " + saveArrays, isFlax},
	{"a joblib file", "if you trust it, load it with joblib.load, " + saveArrays, isJoblib},
	{"a JPEG picture", pictureUsage, hasAt(0, "\xff\xd8\xff")},
	{"a PNG picture", pictureUsage, hasAt(0, "\x89PNG\r\n\x1a\n")},
	{"a GIF picture", pictureUsage, hasAt(0, "GIF87a", "GIF89a")},
	{"a WebP picture", pictureUsage, hasAt(8, "WEBPVP8")},
	{"a TIFF picture", pictureUsage, hasAt(0, "II*\x00", "MM\x00*")},
	{"an AVIF or HEIC picture", pictureUsage, hasAt(4, "ftypavif", "ftypheic", "ftypheix", "ftypmif1")},
	{"a BMP picture", pictureUsage, func(s sample) bool { return hasAt(0, "BM")(s) && hasAt(6, "\x00\x00\x00\x00")(s) }},
}

// foreign names the format of a file that no parser has accepted, and says what to do
// with it. It returns nil if it does not know the format.
func foreign(name string, file io.ReaderAt, head []byte, size int64) error {
	s := sample{name: strings.ToLower(path.Base(name)), head: head, tail: head}
	if size > int64(len(head)) {
		length := min(size, sampleBytes)
		s.head, s.tail = make([]byte, length), make([]byte, length)
		if n, err := file.ReadAt(s.head, 0); n < len(s.head) {
			return err
		}
		if n, err := file.ReadAt(s.tail, size-length); n < len(s.tail) {
			return err
		}
	}
	for _, f := range foreignFormats {
		if f.matches(s) {
			return fmt.Errorf("%s; %s: %w", f.what, f.advice, format.ErrUnsupported)
		}
	}
	return nil
}

func hasAt(offset int, signatures ...string) func(sample) bool {
	return func(s sample) bool {
		rest := s.head[min(offset, len(s.head)):]
		return slices.ContainsFunc(signatures, func(signature string) bool { return bytes.HasPrefix(rest, []byte(signature)) })
	}
}

// zipOf looks for all the names in the directory at the end of a zip.
func zipOf(names ...string) func(sample) bool {
	return func(s sample) bool {
		return hasAt(0, "PK")(s) && !slices.ContainsFunc(names, func(name string) bool { return !bytes.Contains(s.tail, []byte(name)) })
	}
}

func isKeras(s sample) bool {
	return zipOf("config.json", "model.weights.h5")(s) || zipOf("config.json", "model.weights.npz")(s)
}

// isHDF5 allows for a user block before the signature, as MATLAB writes.
func isHDF5(s sample) bool {
	for offset := 0; offset < len(s.head); offset = max(2*offset, 512) {
		if hasAt(offset, "\x89HDF\r\n")(s) {
			return true
		}
	}
	return false
}

// isTensorFlowIndex looks for the signature that ends a LevelDB table.
func isTensorFlowIndex(s sample) bool {
	return bytes.HasSuffix(s.tail, []byte("\x57\xfb\x80\x8b\x24\x75\x47\xdb"))
}

var tensorFlowData = regexp.MustCompile(`\.data-\d{5,}-of-\d{5,}$`)

// isTensorFlowData goes by the name. The file is bare elements, which may well be zeros.
func isTensorFlowData(s sample) bool {
	return tensorFlowData.MatchString(s.name) && len(s.head) > 0 && textOf(s.head[:min(len(s.head), HeadBytes)]) == ""
}

// isFlax looks for a MessagePack map with a string as its first key. The file must also
// have the usual ending, or an array as Flax writes one: extension type 1, which holds a
// list of three that starts with the shape.
func isFlax(s sample) bool {
	if len(s.head) < 4 {
		return false
	}
	key := s.head[1]
	if s.head[0] == 0xde { // a map of more than 15 entries
		key = s.head[3]
	} else if s.head[0] <= 0x80 || s.head[0] > 0x8f {
		return false
	}
	return (key&0xe0 == 0xa0 || key == 0xd9) && (strings.HasSuffix(s.name, ".msgpack") || bytes.Contains(s.head, []byte("\x01\x93")))
}

// isJoblib looks for the class that joblib pickles in place of an array. Where that
// cannot be seen, because of the compression or a long start, it goes by the name.
func isJoblib(s sample) bool {
	start := s.head
	if inflated := inflateStart(s.head); len(inflated) > 0 {
		start = inflated
	} else if hasAt(0, xzSignature, lzmaSignature, lz4Signature, "BZh", "ZF0x")(s) {
		return strings.Contains(s.name, ".joblib") || hasAt(0, "ZF0x")(s)
	}
	return isPickle(start) && (bytes.Contains(start, []byte("joblib.numpy_pickle")) || strings.Contains(s.name, ".joblib"))
}

// inflateStart returns the first bytes of a zlib, gzip or bzip2 stream, or none.
func inflateStart(head []byte) []byte {
	stream := bzip2.NewReader(bytes.NewReader(head))
	if inflater, err := zlib.NewReader(bytes.NewReader(head)); err == nil {
		stream = inflater
	} else if inflater, err := gzip.NewReader(bytes.NewReader(head)); err == nil {
		stream = inflater
	}
	start, _ := io.ReadAll(io.LimitReader(stream, sampleBytes)) // head usually ends within the stream
	return start
}
