package torch

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strconv"

	"ndfs/format"
	"ndfs/format/internal/cursor"
	"ndfs/format/internal/pickle"
)

// checkpoint is a parsed pickle whose storages may not have been located yet.
type checkpoint struct {
	*contents
	storageTable
}

// readCheckpoint reads the pickle at the cursor, which reads src. script may be nil.
func readCheckpoint(in *cursor.Cursor, src *source, script *script) (*checkpoint, error) {
	c := &checkpoint{}
	var err error
	c.contents, _, err = readContents(in, pickle.Loader{Resolve: c.resolve}, src, script)
	return c, err
}

// readContents is readCheckpoint for a pickle whose storages are known already, or
// lie within it. It also returns the saved value.
func readContents(in *cursor.Cursor, loader pickle.Loader, src *source, script *script) (*contents, pickle.Value, error) {
	start := in.Pos()
	loader.InPlace = true
	root, err := loader.Load(in)
	if err != nil {
		return nil, nil, err
	}
	r := newInterpreter(src, script, in.Pos()-start)
	budget := r.budget
	c, err := flatten(root, r)
	if err == nil {
		r.budget = budget
		c.structure, err = structureOf(root, c.listed, r)
	}
	return c, root, err
}

// contents holds the values of a pickle in the form of a container.
type contents struct {
	source    *source
	listed    []listed
	skipped   []format.Skipped
	warnings  []format.Warning
	metadata  []byte
	structure []byte
	named     bool
}

// listed is a tensor under one of its names.
type listed struct {
	*tensor
	name string
	// keyed is set for an ordinary tensor that only keys and positions lead to.
	keyed bool
}

// container returns the finished index. Every storage must have been located.
func (c *contents) container() *format.Container {
	container := &format.Container{
		Format: formatName, Named: c.named, Structure: c.structure,
		Skipped: c.skipped, Warnings: c.warnings, Members: c.source.finish(),
	}
	if len(c.metadata) > len("{}") {
		container.Metadata = c.metadata
	}
	for i, entry := range keyedLast(c.listed) {
		container.Tensors = append(container.Tensors, entry.placed(entry.name))
		container.Named = container.Named || entry.name != format.LoneName && entry.name != strconv.Itoa(i)
	}
	markTiedTensors(container.Tensors)
	return container
}

// keyedLast decides between tensors of one name, of which the last keeps it. That
// must be a keyed one, since earlier releases listed no others.
func keyedLast(all []listed) []listed {
	if !slices.ContainsFunc(all, func(entry listed) bool { return !entry.keyed }) {
		return all
	}
	var rivals, rest []listed
	taken := make(map[string]bool)
	for _, entry := range all {
		if !entry.keyed && taken[entry.name] {
			rivals = append(rivals, entry)
		} else {
			rest = append(rest, entry)
		}
		if entry.keyed {
			taken[entry.name] = true
		}
	}
	return append(rivals, rest...)
}

// markTiedTensors sets SameAs on each tensor that is the same view of the same
// bytes as an earlier one.
func markTiedTensors(tensors []format.Tensor) {
	uses := make(map[string]int, len(tensors))
	for i := range tensors {
		uses[tensors[i].Name]++
	}
	first := make(map[identity]string, len(tensors))
	for i := range tensors {
		t := &tensors[i]
		id := identify(t)
		t.SameAs = first[id]
		// SameAs must be unambiguous, so it never gives a name that two tensors share.
		if t.SameAs == "" && t.Bytes() > 0 && uses[t.Name] == 1 {
			first[id] = t.Name
		}
	}
}

// identity is equal for tensors that give the same bytes the same meaning.
type identity struct {
	data    format.Span
	dtype   format.DType
	details string
}

func identify(t *format.Tensor) identity {
	if t == nil {
		return identity{}
	}
	details := make([]byte, 0, 32)
	for _, n := range slices.Concat(t.Shape, []int64{-1}, t.Strides) {
		details = binary.AppendVarint(details, n)
	}
	if t.Placement != nil {
		details = fmt.Append(details, *t.Placement)
	}
	if q := t.Quantization; q != nil {
		details = fmt.Append(details, q.Scale, q.ZeroPoint, q.Axis, identify(q.Scales), identify(q.ZeroPoints))
	}
	if s := t.Sparse; s != nil {
		details = fmt.Append(details, s.Layout, identify(&s.Values), identify(&s.Indices), identify(s.Indptr))
	}
	return identity{t.Data, t.DType, string(details)}
}
