package text

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// Escape spells out, as Go does, each character that could send a command to a
// terminal, break a line or reorder it. All text from a user or a file passes through
// it on its way to a terminal or a log. Escaping twice changes nothing more.
func Escape(s string) string {
	return respell(s, func(char string) string {
		quoted := strconv.Quote(char)
		return quoted[1 : len(quoted)-1]
	})
}

// EscapeJSON is Escape for JSON text, whose value stays the same.
func EscapeJSON(encoded []byte) []byte {
	return []byte(respell(string(encoded), func(char string) (spelled string) {
		if char[0] < ' ' {
			return char // JSON has these only as white space
		}
		for _, unit := range utf16.Encode([]rune(char)) {
			spelled += fmt.Sprintf(`\u%04x`, unit)
		}
		return spelled
	}))
}

// respell replaces each character that is not printable, and each byte that is not UTF-8.
func respell(s string, spell func(char string) string) string {
	var out strings.Builder
	copied := 0
	for i := 0; i < len(s); {
		r, size := utf8.DecodeRuneInString(s[i:])
		if !strconv.IsPrint(r) || r == utf8.RuneError && size == 1 {
			out.WriteString(s[copied:i])
			out.WriteString(spell(s[i : i+size]))
			copied = i + size
		}
		i += size
	}
	if copied == 0 {
		return s
	}
	return out.String() + s[copied:]
}

// Printable is Escape for a name in a table. It also quotes a name that is empty or
// needed escaping, to tell it from one that holds a backslash.
func Printable(name string) string {
	if name == "" || Escape(name) != name {
		return strconv.Quote(name)
	}
	return name
}

// ErrorLines returns the escaped message of err, with a line for each error that
// errors.Join put into it. Any other newline is part of a name, and is escaped.
func ErrorLines(err error) []string {
	message := err.Error()
	causes := []error{errors.Unwrap(err)}
	if several, ok := err.(interface{ Unwrap() []error }); ok {
		causes = several.Unwrap()
	}
	if joined := errors.Join(causes...); len(causes) > 1 && joined != nil && joined.Error() == message {
		var lines []string
		for _, cause := range causes {
			lines = append(lines, ErrorLines(cause)...)
		}
		return lines
	}
	for _, cause := range causes {
		if cause == nil || !strings.Contains(cause.Error(), "\n") {
			continue
		}
		if before, after, ok := strings.Cut(message, cause.Error()); ok {
			lines := ErrorLines(cause)
			lines[0] = Escape(before) + lines[0]
			lines[len(lines)-1] += Escape(after)
			return lines
		}
	}
	return []string{Escape(message)}
}
