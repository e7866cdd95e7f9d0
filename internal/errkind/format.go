package errkind

import (
	"errors"
	"fmt"

	"ndfs/format"
)

// IsFormatError reports whether err is about a file's content. Such an error
// comes again for the same version, unlike a failure to read the file.
func IsFormatError(err error) bool {
	return errors.Is(err, format.ErrCorrupt) || errors.Is(err, format.ErrUnsupported) || errors.Is(err, format.ErrLimit)
}

// WithFileName puts a file's name before a format error. It leaves other errors
// alone, since a store's errors already have the name.
func WithFileName(name string, err error) error {
	if IsFormatError(err) {
		return fmt.Errorf("%s: %w", name, err)
	}
	return err
}
