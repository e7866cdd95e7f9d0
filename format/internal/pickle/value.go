// Package pickle reads a Python pickle as plain data.
//
// Nothing is imported or run. Where Python would call a class or function, the
// result is an Object that records the call. Time and memory are linear in the
// pickle's length. The values form a graph, which may be deep, share its parts and
// have cycles, so code that walks it must limit its own work.
package pickle

// Value is nil, bool, int64, *big.Int, float64, string (Python 2's str too),
// Bytes, *Blob, Global, *Tuple, *List, *Dict, *Object, or what a Resolver returned.
type Value any

// Resolver says what a persistent id stands for.
type Resolver func(id Value) (Value, error)

// Bytes is Python's bytes or bytearray.
type Bytes string

// MaxCopied is the length of the longest string that is never a Blob.
const MaxCopied = maxLine

// Blob locates a long string or bytes, such as the elements of an array.
type Blob struct {
	// Offset is a position of the cursor that the pickle was read from.
	Offset, Length int64
	// Text is set for a str, of Python 3 or 2.
	Text bool
}

// Global names a class, function or constant.
type Global struct{ Module, Name string }

func (g Global) String() string { return g.Module + "." + g.Name }

// Tuple is a tuple or a frozen set.
type Tuple struct {
	Items []Value
	Set   bool
}

// List is a list or a set.
type List struct {
	Items []Value
	Set   bool
}

// Dict is a dictionary, in stored order.
type Dict struct{ Entries []Entry }

// Entry is one key of a dictionary.
type Entry struct{ Key, Value Value }

// Object records a call that Python would make, with the state, items and entries
// that the pickle then adds to the result.
type Object struct {
	Callable Value
	Args     []Value
	Keywords *Dict // or nil
	State    Value
	List
	Dict
}

// Object embeds List and Dict, so these methods let the machine fill a subclass of
// list or dict in the same way as its base.
func (l *List) list() *List { return l }
func (d *Dict) dict() *Dict { return d }
