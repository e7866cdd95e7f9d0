package torch

import (
	"slices"
	"strings"

	"ndfs/format"
	"ndfs/format/internal/pickle"
)

const (
	scriptObject = "torch.ScriptObject"
	// checkpointed is the child of an activation checkpoint's wrapper, which leaves
	// this name out of its state_dict().
	checkpointed = "_checkpoint_wrapped_module"
)

// The state of a quantized convolution is a tuple. These are positions in it.
const (
	convWeight = 10 + iota
	convBias
	convScale
	convZeroPoint
)

// module returns an nn.Module as its state_dict(), or nil for any other object. A
// module is known by its state, since its class may be anyone's.
func (r *interpreter) module(call *pickle.Object) (pickle.Value, error) {
	class, state := classOf(call), call.State
	switch items := itemsOf(state); {
	case class == "torch.fx.graph_module.reduce_graph_module":
		state = at(call.Args, 0)
	case class == "torch._dynamo.eval_frame.OptimizedModule" && len(call.Args) > 0:
		return &object{class: class, module: true, entries: []pickle.Entry{{Key: "_orig_mod", Value: call.Args[0]}}}, nil
	case classOf(callOf(at(items, convWeight))) == "torch._utils._rebuild_qtensor":
		return r.quantizedConvolution(class, items)
	}
	attributes, _ := r.attributes(state)
	parameters, hasParameters := r.entries(lookup(attributes, "_parameters"))
	buffers, hasBuffers := r.entries(lookup(attributes, "_buffers"))
	children, hasChildren := r.entries(lookup(attributes, "_modules"))
	if !hasParameters || !hasBuffers || !hasChildren {
		return nil, nil
	}
	transient, err := r.setOf(lookup(attributes, "_non_persistent_buffers_set"))
	if err != nil {
		return nil, err
	}
	m := &object{class: class, module: true, entries: slices.Clone(parameters), warning: r.hookWarning(attributes)}
	for _, buffer := range buffers {
		if transient[buffer.Key] {
			m.aside = append(m.aside, buffer)
		} else {
			m.entries = append(m.entries, buffer)
		}
	}
	if isQuantizedFunctional(class) || lookup(children, "_packed_params") != nil {
		if err := r.addOutputScale(m, lookup(attributes, "scale"), lookup(attributes, "zero_point")); err != nil {
			return nil, err
		}
	}
	m.addAttributes(attributes)
	if state == call.State {
		m.aside = slices.Concat(m.aside, numbered(slices.Concat(call.Args, call.Items)), call.Entries)
	}
	if err := r.addChildren(m, children); err != nil {
		return nil, err
	}
	return r.finishModule(m)
}

// finishModule drops what holds no tensor, such as a bias of None or a ReLU.
func (r *interpreter) finishModule(m *object) (_ pickle.Value, err error) {
	if m.entries, err = r.withTensors(m.entries); err != nil {
		return nil, err
	}
	m.aside, err = r.withTensors(m.aside)
	return m, err
}

func (r *interpreter) setOf(value pickle.Value) (map[pickle.Value]bool, error) {
	value, err := r.interpret(value)
	if err != nil {
		return nil, err
	}
	set := make(map[pickle.Value]bool)
	for _, item := range itemsOf(value) {
		set[item] = true
	}
	return set, r.charge(visitCost * len(itemsOf(value)))
}

func (r *interpreter) addChildren(m *object, children []pickle.Entry) error {
	for _, child := range children {
		if child.Key == checkpointed {
			value, err := r.interpret(child.Value)
			if err != nil {
				return err
			}
			if inner, ok := value.(*object); ok {
				m.entries, m.aside, m.warning = append(m.entries, inner.entries...), append(m.aside, inner.aside...), inner.warning
				r.spend(len(inner.entries) + len(inner.aside))
				continue
			}
		}
		m.entries = append(m.entries, child)
	}
	return nil
}

// addAttributes sets a module's other attributes aside, except for the packed weights
// that quantized modules add to their state_dict().
func (m *object) addAttributes(attributes []pickle.Entry) {
	for _, attribute := range attributes {
		name, _ := attribute.Key.(string)
		packed := callOf(attribute.Value)
		switch {
		case name == "_parameters" || name == "_buffers" || name == "_modules":
		case classOf(packed) != scriptObject || name != "param" && !strings.HasPrefix(name, "_packed_"):
			m.aside = append(m.aside, attribute)
		case strings.HasSuffix(m.class, ".EmbeddingPackedParams"):
			// The packed state is (version, [weight], floats, integers).
			weight := at(itemsOf(at(itemsOf(unpackScriptObject(packed)), 1)), 0)
			m.entries, m.aside = append(m.entries, pickle.Entry{Key: name, Value: weight}), append(m.aside, attribute)
		default:
			m.entries = append(m.entries, attribute)
		}
	}
}

// unpackScriptObject returns the state of an object of a C++ class, which is pickled
// together with the name of that class.
func unpackScriptObject(call *pickle.Object) pickle.Value {
	if items := itemsOf(call.State); len(items) == 2 {
		if _, ok := items[1].(string); ok {
			return items[0]
		}
	}
	return call.State
}

func (r *interpreter) quantizedConvolution(class string, state []pickle.Value) (pickle.Value, error) {
	m := &object{class: class, module: true, aside: numbered(state), entries: []pickle.Entry{
		{Key: "weight", Value: at(state, convWeight)},
		{Key: "bias", Value: at(state, convBias)},
	}}
	if err := r.addOutputScale(m, at(state, convScale), at(state, convZeroPoint)); err != nil {
		return nil, err
	}
	return r.finishModule(m)
}

// isQuantizedFunctional is true for the one module whose state_dict() has tensors
// although its pickle has none.
func isQuantizedFunctional(class string) bool {
	return strings.HasPrefix(class, "torch.") && strings.HasSuffix(class, ".QFunctional")
}

// addOutputScale adds the tensors that a quantized module's state_dict() makes of two
// Python numbers. Either may be a tensor already.
func (r *interpreter) addOutputScale(m *object, scale, zeroPoint pickle.Value) error {
	for _, part := range []struct {
		name  string
		dtype format.DType
		value pickle.Value
	}{{"scale", format.Float32, scale}, {"zero_point", format.Int64, zeroPoint}} {
		t, err := r.numbers(part.dtype, []int64{}, part.value)
		if err != nil {
			return err
		}
		if t != nil {
			part.value = t
		}
		m.entries = append(m.entries, pickle.Entry{Key: part.name, Value: part.value})
	}
	return nil
}

// hookWarning returns a warning if a module has a hook that may change its
// state_dict(), other than those of PyTorch whose effect is known.
func (r *interpreter) hookWarning(attributes []pickle.Entry) string {
	hooks, _ := r.entries(lookup(attributes, "_state_dict_hooks"))
	for _, hook := range hooks {
		if nameOf(hook.Value) != "torch.ao.quantization.fx._lower_to_native_backend._save_packed_weight" &&
			classOf(callOf(hook.Value)) != "torch.nn.utils.spectral_norm.SpectralNormStateDictHook" {
			return "a module with a state_dict hook, which is not run, so its state_dict() may have other names"
		}
	}
	return ""
}
