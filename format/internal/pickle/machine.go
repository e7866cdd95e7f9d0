package pickle

import (
	"slices"

	"ndfs/format"
	"ndfs/format/internal/cursor"
)

// maxOpcodes bounds memory, since an opcode of one byte can allocate fifty bytes.
// It is enough for about a million tensors.
const maxOpcodes = 32 << 20

// Loader holds the options for reading a pickle.
type Loader struct {
	// Resolve may be nil if no persistent id is expected.
	Resolve Resolver
	// Check, unless nil, sees each class and function that the pickle names. An error
	// ends the pickle there.
	Check func(Global) error
	// InPlace makes each string or bytes of more than MaxCopied bytes a *Blob, which
	// does not count towards the limit on a pickle's length.
	InPlace bool
}

// Load is Loader.Load with only a Resolver, which may be nil.
func Load(in *cursor.Cursor, resolve Resolver) (Value, error) {
	return Loader{Resolve: resolve}.Load(in)
}

// Load reads one pickle and leaves the cursor just after it.
func (l Loader) Load(in *cursor.Cursor) (Value, error) {
	m := &machine{Loader: l, in: in, start: in.Pos()}
	for count := 0; in.Err() == nil; count++ {
		m.at = in.Pos()
		switch op := in.Uint8("the pickle"); {
		case count == maxOpcodes:
			in.Failf(format.ErrLimit, m.at, "a pickle of more than %d opcodes", maxOpcodes)
		case m.used() >= format.MaxHeaderBytes:
			in.Failf(format.ErrLimit, m.at, "a pickle of more than %d bytes", format.MaxHeaderBytes)
		case op == opStop:
			result := m.top()
			return result, in.Err()
		case operations[op] == nil:
			m.corrupt("expected an opcode of pickle protocols 2 to 5, found 0x%02x", op)
		default:
			operations[op](m)
		}
	}
	return nil, in.Err()
}

// machine is the pickle stack machine. Its cursor keeps the first error. The
// current operation then continues with nil values, so it needs no error checks,
// and Load stops before the next one.
type machine struct {
	Loader
	in        *cursor.Cursor
	start, at int64 // of the pickle, and of the current opcode
	blobBytes int64
	stack     []Value
	marks     []int // stack depths
	memo      memo
}

// used returns how much of the pickle counts towards format.MaxHeaderBytes so far.
func (m *machine) used() int64 { return m.at - m.start - m.blobBytes }

func (m *machine) corrupt(message string, args ...any) {
	m.in.Failf(format.ErrCorrupt, m.at, message, args...)
}

func (m *machine) push(v Value) { m.stack = append(m.stack, v) }

// has reports whether n values lie above the last mark.
func (m *machine) has(n int) bool {
	found := len(m.stack)
	if len(m.marks) > 0 {
		found -= m.marks[len(m.marks)-1]
	}
	if found < n {
		m.corrupt("expected %d values on the pickle's stack, found %d", n, found)
	}
	return found >= n
}

func (m *machine) top() Value {
	if !m.has(1) {
		return nil
	}
	return m.stack[len(m.stack)-1]
}

// popN removes n values, which are valid until the next push.
func (m *machine) popN(n int) []Value {
	if !m.has(n) {
		return make([]Value, n)
	}
	values := m.stack[len(m.stack)-n:]
	m.stack = m.stack[:len(m.stack)-n]
	return values
}

// popMark is popN for the last mark and everything above it.
func (m *machine) popMark() []Value {
	if len(m.marks) == 0 {
		m.corrupt("expected a mark on the pickle's stack, found none")
		return nil
	}
	values := m.popN(len(m.stack) - m.marks[len(m.marks)-1])
	m.marks = m.marks[:len(m.marks)-1]
	return values
}

func (m *machine) pushMemo(index uint64) {
	value, ok := m.memo.get(index)
	if !ok {
		m.corrupt("the pickle recalls value %d, which it never stored", index)
	}
	m.push(value)
}

func (m *machine) pushTuple(items []Value) { m.push(&Tuple{Items: slices.Clone(items)}) }

func (m *machine) addItems(items []Value) {
	target, ok := m.top().(interface{ list() *List })
	if !ok {
		m.corrupt("the pickle appends to something that is not a list")
		return
	}
	target.list().Items = append(target.list().Items, items...)
}

func (m *machine) addEntries(pairs []Value) {
	target, ok := m.top().(interface{ dict() *Dict })
	if !ok || len(pairs)%2 != 0 {
		m.corrupt("expected a dictionary, then keys and values in pairs")
		return
	}
	dict := target.dict()
	for pair := range slices.Chunk(pairs, 2) {
		dict.Entries = append(dict.Entries, Entry{pair[0], pair[1]})
	}
}

func (m *machine) stackGlobal() {
	parts := m.popN(2)
	module, isModule := parts[0].(string)
	name, isName := parts[1].(string)
	if !isModule || !isName || max(len(module), len(name)) > maxLine {
		m.corrupt("expected the names of a module and a class")
	}
	m.pushGlobal(Global{module, name})
}

func (m *machine) pushGlobal(global Global) {
	if m.Check != nil {
		if err := m.Check(global); err != nil {
			m.in.Fail(m.at, err)
		}
	}
	m.push(global)
}

func (m *machine) call(parts []Value) {
	args, ok := parts[1].(*Tuple)
	if !ok {
		m.corrupt("expected a tuple of arguments")
		return
	}
	object := &Object{Callable: parts[0], Args: args.Items}
	if len(parts) > 2 {
		object.Keywords, _ = parts[2].(*Dict)
	}
	m.push(object)
}

// classicInstance reads an instance of one of Python 2's old-style classes.
func (m *machine) classicInstance() {
	parts := m.popMark()
	if len(parts) == 0 {
		m.corrupt("expected a class")
		return
	}
	m.push(&Object{Callable: parts[0], Args: slices.Clone(parts[1:])})
}

func (m *machine) build() {
	state := m.popN(1)[0]
	object, ok := m.top().(*Object)
	if !ok {
		m.corrupt("the pickle sets the state of something that is not an object")
		return
	}
	object.State = state
}

func (m *machine) persistent() {
	id := m.popN(1)[0]
	if m.Resolve == nil {
		m.corrupt("found a persistent id where none belongs")
		return
	}
	value, err := m.Resolve(id)
	if err != nil {
		m.in.Fail(m.at, err)
	}
	m.push(value)
}
