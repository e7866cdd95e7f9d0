package torch

import (
	"fmt"
	"strings"

	"ndfs/format"
	"ndfs/format/internal/bounds"
	"ndfs/format/internal/pickle"
)

// skipReason takes the place of a value that cannot be served, and describes it.
type skipReason string

// interpretCall returns what a pickled call would produce: a *tensor, a
// collection, a plain value, a skipReason, or another call. To support a further
// Python class, add it here.
func interpretCall(call *pickle.Object) (pickle.Value, error) {
	args := call.Args
	switch class := classOf(call); class {
	case "torch._utils._rebuild_tensor", "torch._utils._rebuild_tensor_v2":
		return rebuild(args, "", at(args, argFlagsV2))
	case "torch._utils._rebuild_tensor_v3":
		dtype, ok := at(args, argDType).(pickle.Global)
		if !ok || dtype.Name == "" {
			return nil, bounds.Corruptf("expected an element type")
		}
		return rebuild(args, dtype.Name, at(args, argFlagsV3))
	case "torch._utils._rebuild_parameter", "torch._utils._rebuild_parameter_with_state",
		"torch.nn.parameter.Parameter", "torch._utils._rebuild_device_tensor_from_cpu_tensor":
		if data, ok := at(args, 0).(*pickle.Object); ok {
			return data, nil
		}
		return skipReason("a tensor without data"), nil
	case "torch._tensor._rebuild_from_type", "torch._tensor._rebuild_from_type_v2", "torch.tensor._rebuild_from_type":
		// A tensor with attributes, or of a subclass: (function, class, arguments, state).
		return &pickle.Object{Callable: at(args, 0), Args: itemsOf(at(args, 2))}, nil

	case "collections.OrderedDict", "collections.Counter":
		return dictOf(call)
	case "collections.defaultdict",
		"lightning.fabric.utilities.data.AttributeDict", "lightning.pytorch.utilities.parsing.AttributeDict",
		"lightning_fabric.utilities.data.AttributeDict", "pytorch_lightning.utilities.parsing.AttributeDict":
		return &call.Dict, nil
	case "builtins.set", "builtins.frozenset", "torch.Size", "collections.deque":
		if items := itemsOf(at(args, 0)); len(items) > 0 {
			return &pickle.List{Items: items}, nil
		}
		return &call.List, nil

	case "torch.device":
		return deviceName(args), nil
	case "numpy.core.multiarray.scalar", "numpy._core.multiarray.scalar":
		return numpyScalar(args), nil
	case "torch._utils._rebuild_wrapper_subclass":
		return skipReason("a tensor of class " + nameOf(at(args, 0))), nil
	default:
		if what, ok := unsupported[class]; ok {
			return what, nil
		}
		return skipReason("an instance of " + class), nil
	}
}

// unsupported describes some values that cannot be served. The pickle names only
// the function that builds them, which would mean little to a user.
var unsupported = map[string]skipReason{
	"torch._utils._rebuild_sparse_tensor":            "a sparse tensor",
	"torch._utils._rebuild_sparse_csr_tensor":        "a sparse tensor",
	"torch._utils._rebuild_qtensor":                  "a quantized tensor",
	"torch._utils._rebuild_nested_tensor":            "a nested tensor",
	"torch._utils._rebuild_meta_tensor_no_storage":   "a meta tensor, which has no data",
	"torch._utils._rebuild_device_tensor_from_numpy": "a tensor kept inside the pickle",
	"torch._utils._rebuild_xla_tensor":               "a tensor kept inside the pickle",
	"numpy.core.multiarray._reconstruct":             numpyArray,
	"numpy._core.multiarray._reconstruct":            numpyArray,
	"numpy.core.numeric._frombuffer":                 numpyArray,
	"numpy._core.numeric._frombuffer":                numpyArray,
	"_codecs.encode":                                 byteString,
	"builtins.bytes":                                 byteString,
	"builtins.bytearray":                             byteString,
}

const (
	numpyArray skipReason = "a numpy.ndarray, kept inside the pickle"
	byteString skipReason = "a string of bytes"
)

// classOf returns the name of the class or function that is called, as Python 3
// spells it.
func classOf(call *pickle.Object) string {
	name := nameOf(call.Callable)
	if rest, ok := strings.CutPrefix(name, "__builtin__."); ok {
		return "builtins." + rest
	}
	return name
}

func nameOf(class pickle.Value) string {
	if global, ok := class.(pickle.Global); ok {
		return strings.ToValidUTF8(global.String(), "?")
	}
	return "an unnamed class"
}

// dictOf returns the entries of an OrderedDict or a Counter. Python 2, and
// Counter, pass them as an argument instead of adding them afterwards.
func dictOf(call *pickle.Object) (pickle.Value, error) {
	if dict, ok := at(call.Args, 0).(*pickle.Dict); ok {
		return dict, nil
	}
	pairs := itemsOf(at(call.Args, 0))
	if len(pairs) == 0 {
		return &call.Dict, nil
	}
	dict := &pickle.Dict{Entries: make([]pickle.Entry, len(pairs))}
	for i, pair := range pairs {
		items := itemsOf(pair)
		if len(items) != 2 {
			return nil, bounds.Corruptf("expected a key and a value, found %d things", len(items))
		}
		dict.Entries[i] = pickle.Entry{Key: items[0], Value: items[1]}
	}
	return dict, nil
}

func deviceName(args []pickle.Value) pickle.Value {
	kind, ok := at(args, 0).(string)
	if !ok || len(kind) > format.MaxNameBytes {
		return skipReason("a torch.device")
	}
	if index, ok := at(args, 1).(int64); ok {
		return fmt.Sprint(kind, ":", index)
	}
	return kind
}

// itemsOf returns the items of a tuple or list, and nil for anything else.
func itemsOf(value pickle.Value) []pickle.Value {
	switch value := value.(type) {
	case *pickle.Tuple:
		return value.Items
	case *pickle.List:
		return value.Items
	}
	return nil
}

// at returns items[i], or nil if there are too few items. A pickle may leave out
// arguments that have defaults.
func at(items []pickle.Value, i int) pickle.Value {
	if i >= len(items) {
		return nil
	}
	return items[i]
}
