package torch

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"ndfs/format"
	"ndfs/format/internal/bounds"
	"ndfs/format/internal/pickle"
)

// A TorchScript archive pickles a module as all of its attributes. Only the source of
// its class tells which of them are parameters and buffers.
const (
	codeFolder    = "code/"
	codeEnding    = ".py"
	constantsName = "constants.pkl"
)

// script holds what a TorchScript archive has beyond data.pkl.
type script struct {
	modules map[pickle.Global]*scriptClass
	// constants are the values that the code calls CONSTANTS.c0 and so on.
	constants []pickle.Entry
}

// scriptClass is the declaration of a class of modules.
type scriptClass struct {
	parameters, buffers map[pickle.Value]bool
}

// readScript returns nil for an archive that is not TorchScript.
func (z *zipFile) readScript() (*script, error) {
	var files []string
	var total uint64
	for _, member := range z.Members {
		if name := strings.TrimPrefix(member.Name, z.folder); strings.HasPrefix(member.Name, z.folder+codeFolder) && strings.HasSuffix(name, codeEnding) {
			files, total = append(files, name), total+uint64(min(member.Size, format.MaxHeaderBytes+1))
		}
	}
	for _, skipped := range z.Skipped {
		if strings.HasPrefix(skipped.Name, z.folder+codeFolder) {
			return nil, unreadable(skipped)
		}
	}
	if len(files) == 0 {
		return nil, nil
	}
	if err := bounds.Limit(total, format.MaxHeaderBytes, "bytes of TorchScript code"); err != nil {
		return nil, err
	}
	z.prefetch(append(files, constantsName)...)
	s := &script{modules: make(map[pickle.Global]*scriptClass)}
	for _, name := range files {
		code, err := z.read(z.byName[name])
		if err != nil {
			return nil, err
		}
		path := strings.TrimSuffix(strings.TrimPrefix(name, codeFolder), codeEnding)
		s.declare(strings.ReplaceAll(path, "/", "."), code)
	}
	return s, s.readConstants(z)
}

// declare notes the classes of modules in one file of code.
func (s *script) declare(qualifier string, code []byte) {
	var class *scriptClass
	for line := range bytes.Lines(code) {
		line = bytes.TrimRight(line, "\r\n")
		if header, ok := bytes.CutPrefix(line, []byte("class ")); ok {
			class = nil
			if name, ok := bytes.CutSuffix(header, []byte("(Module):")); ok {
				class = &scriptClass{}
				s.modules[pickle.Global{Module: qualifier, Name: string(name)}] = class
			}
		} else if list, ok := bytes.CutPrefix(line, []byte("  __parameters__ = ")); ok && class != nil {
			class.parameters = quotedNames(list)
		} else if list, ok := bytes.CutPrefix(line, []byte("  __buffers__ = ")); ok && class != nil {
			class.buffers = quotedNames(list)
		}
	}
}

// quotedNames reads a list such as ["weight", "bias", ], which has no escapes.
func quotedNames(list []byte) map[pickle.Value]bool {
	names, quoted := make(map[pickle.Value]bool), false
	for part := range bytes.SplitSeq(list, []byte(`"`)) {
		if quoted {
			names[string(part)] = true
		}
		quoted = !quoted
	}
	return names
}

// readConstants reads the values that tracing or freezing has moved into the code.
// They are only named, so their storages are never located.
func (s *script) readConstants(z *zipFile) error {
	i, err := z.find(constantsName)
	if i < 0 {
		return err
	}
	in, _, err := z.openPickle(i)
	if err != nil {
		return err
	}
	constants, err := pickle.Load(in, new(storageTable).resolve)
	if err != nil {
		return fmt.Errorf("%s: %w", constantsName, err)
	}
	for i, value := range itemsOf(constants) {
		s.constants = append(s.constants, pickle.Entry{Key: fmt.Sprint("c", i), Value: value})
	}
	return nil
}

// scriptModule returns a TorchScript module as the state_dict() that it has once
// loaded, or nil for any other object.
func (r *interpreter) scriptModule(call *pickle.Object) (pickle.Value, error) {
	class := r.script.modules[globalOf(call.Callable)]
	if class == nil {
		return nil, nil
	}
	m := &object{class: classOf(call), module: true}
	attributes, ok := r.entries(call.State)
	if !ok && len(class.parameters)+len(class.buffers) > 0 {
		m.entries = r.stateEntries(call.State)
		m.warning = "a module that only its own __setstate__ can restore, so its tensors are named by position"
		return r.finishModule(m)
	} else if !ok {
		attributes = r.stateEntries(call.State)
	}
	var buffers, children []pickle.Entry
	for _, attribute := range attributes {
		switch {
		case class.parameters[attribute.Key]:
			m.entries = append(m.entries, attribute)
		case class.buffers[attribute.Key]:
			buffers = append(buffers, attribute)
		case r.script.modules[globalOf(callOf(attribute.Value).Callable)] != nil:
			children = append(children, attribute)
		default:
			m.aside = append(m.aside, attribute)
		}
	}
	m.entries = slices.Concat(m.entries, buffers, children)
	return r.finishModule(m)
}
