package formats

import (
	"cmp"
	"fmt"
	"io"

	"ndfs/format"
	"ndfs/format/mxnet"
	"ndfs/internal/errkind"
)

// Parse indexes a file, which its parser gets unchanged. An error wraps one of
// package format's or else the file's own, and leaves the name to the caller.
func Parse(name string, file io.ReaderAt, size int64, opts Options) (*format.Container, error) {
	raw, err := opts.rawParser(name)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", err, format.ErrUnsupported)
	}
	head := make([]byte, min(size, HeadBytes))
	if n, err := file.ReadAt(head, 0); n < len(head) {
		return nil, err
	}
	container, err := parseAny(head, file, size, raw)
	if errkind.IsFormatError(err) {
		err = cmp.Or(foreign(name, file, head, size), err)
	}
	return container, err
}

// parseAny tries each format that the file may have. raw may be nil.
func parseAny(head []byte, file io.ReaderAt, size int64, raw parser) (*format.Container, error) {
	found, _ := identify(head, size)
	if found.parse == nil {
		return parseUnsigned(head, file, size, raw)
	}
	container, err := found.parse(file, size)
	if raw != nil && errkind.IsFormatError(err) {
		// The sizes that start a raw tensor can spell a signature too.
		if container, rawErr := raw(file, size); !errkind.IsFormatError(rawErr) {
			return container, rawErr
		}
	}
	return container, err
}

// parseUnsigned tries the formats that have no signature. raw may be nil.
func parseUnsigned(head []byte, file io.ReaderAt, size int64, raw parser) (*format.Container, error) {
	var rawErr error
	if raw != nil {
		var container *format.Container
		if container, rawErr = raw(file, size); !errkind.IsFormatError(rawErr) {
			return container, rawErr
		}
	}
	if container, err := parseLoneLegacy(file, size); !errkind.IsFormatError(err) {
		return container, err
	}
	if err := accident(head, size); err != nil {
		return nil, err
	}
	if rawErr != nil {
		return nil, rawErr
	}
	return nil, unknown(head, size)
}

// parseLoneLegacy refuses a none array, which is just four zero bytes.
func parseLoneLegacy(file io.ReaderAt, size int64) (*format.Container, error) {
	container, err := mxnet.Parse(file, size)
	if err == nil && len(container.Tensors) == 0 {
		return nil, format.ErrCorrupt
	}
	return container, err
}
