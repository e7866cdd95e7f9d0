package pickle

// memo holds the values that a pickle may recall by number. Python numbers them in
// order, so nearly all go into a slice, which is faster than a map.
type memo struct {
	inOrder []Value
	others  map[uint64]Value
}

func (m *memo) count() uint64 { return uint64(len(m.inOrder) + len(m.others)) }

func (m *memo) put(index uint64, value Value) {
	switch next := uint64(len(m.inOrder)); {
	case index < next:
		m.inOrder[index] = value
	case index == next:
		m.inOrder = append(m.inOrder, value)
		delete(m.others, index)
	case m.others == nil:
		m.others = map[uint64]Value{index: value}
	default:
		m.others[index] = value
	}
}

func (m *memo) get(index uint64) (Value, bool) {
	if index < uint64(len(m.inOrder)) {
		return m.inOrder[index], true
	}
	value, ok := m.others[index]
	return value, ok
}
