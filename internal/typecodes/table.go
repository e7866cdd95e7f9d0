// Package typecodes holds the codes that MXNet, safetensors and NumPy files use
// for element types. The parser and the writer of a format share one table, so
// they cannot disagree.
//
// A type is given by its name, as format.DType.String returns it. This package
// cannot use format.DType itself, because it lies beneath the format packages.
package typecodes

import (
	"iter"
	"maps"
)

// Table translates between the codes of one format and type names. It never
// changes, so it is safe for concurrent use.
type Table[Code comparable] struct {
	names map[Code]string
	codes map[string]Code
}

// newTable takes the code that is written for each type name, and any further
// codes that are read but never written.
func newTable[Code comparable](written map[string]Code, readOnly map[Code]string) Table[Code] {
	names := make(map[Code]string, len(written)+len(readOnly))
	maps.Copy(names, readOnly)
	for name, code := range written {
		names[code] = name
	}
	return Table[Code]{names: names, codes: written}
}

// Name returns the name of the type that a code stands for, or "" if the code
// is unknown.
func (t Table[Code]) Name(code Code) string { return t.names[code] }

// Code returns the code to write for the named type, if the format has one.
func (t Table[Code]) Code(name string) (Code, bool) {
	code, ok := t.codes[name]
	return code, ok
}

// Len returns the number of codes that Name knows.
func (t Table[Code]) Len() int { return len(t.names) }

// All yields each code that Name knows, with its type name, in no fixed order.
func (t Table[Code]) All() iter.Seq2[Code, string] { return maps.All(t.names) }
