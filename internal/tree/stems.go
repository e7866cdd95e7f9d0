package tree

import (
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"ndfs/format"
)

// maxStemBytes leaves room in a file's name for operations and an extension.
const maxStemBytes = 200

// stems maps between a container's tensors and their stems. A stem is the name of a
// tensor's file, without operations or an ending. The value is shared, and does not
// change after stemsOf returns.
type stems struct {
	inOrder   []string
	positions map[string]int
}

func stemsOf(tensors []format.Tensor) *stems {
	s := &stems{make([]string, len(tensors)), make(map[string]int, len(tensors))}
	// If tensors have the same name, loaders keep the last. Go backwards, so that the
	// last one gets the stem without a number.
	for position := range slices.Backward(tensors) {
		stem := escape(tensors[position].Name)
		if _, repeated := s.positions[stem]; repeated || stem == "" || len(stem) > maxStemBytes {
			stem = numbered(stem, position)
		}
		s.inOrder[position], s.positions[stem] = stem, position
	}
	return s
}

// escape makes a stored name safe as the start of a file's name.
func escape(name string) string {
	const hex = "0123456789ABCDEF"
	var escaped []byte
	copied := 0
	for i := 0; i < len(name); {
		r, size := utf8.DecodeRuneInString(name[i:])
		invalid := r == utf8.RuneError && size == 1
		if invalid || r < ' ' || r == 0x7f || r == '%' || r == '/' || r == '@' || r == '~' || r == '.' && i == 0 {
			escaped = append(append(escaped, name[copied:i]...), '%', hex[name[i]>>4], hex[name[i]&0xf])
			copied = i + 1
		}
		i += size
	}
	if escaped == nil {
		return name
	}
	return string(escaped) + name[copied:]
}

// numbered makes a stem unique by adding ~POSITION. If the result would be too long,
// it shortens the stem, but never inside a character or a %XX escape.
func numbered(stem string, position int) string {
	suffix := "~" + strconv.Itoa(position)
	if stem == "" {
		return "_" + suffix
	}
	if end := maxStemBytes - len(suffix); len(stem) > end {
		for !utf8.RuneStart(stem[end]) {
			end--
		}
		if open := strings.LastIndexByte(stem[:end], '%'); open > end-len("%XX") {
			end = open
		}
		stem = stem[:end]
	}
	return stem + suffix
}
