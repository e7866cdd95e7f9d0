package torch

import (
	"fmt"
	"strings"

	"ndfs/format"
	"ndfs/format/internal/bounds"
	"ndfs/format/internal/pickle"
)

// builder returns what one kind of call would produce, as interpret does.
type builder func(*interpreter, *pickle.Object) (pickle.Value, error)

// tensorBuilder returns the builder for a call that makes a tensor or an array, and
// nil for any other. To support a further kind of tensor, add it here.
func tensorBuilder(class string) builder {
	switch class {
	case "torch._utils._rebuild_tensor", "torch._utils._rebuild_tensor_v2":
		return (*interpreter).tensorV2
	case "torch._utils._rebuild_tensor_v3":
		return (*interpreter).tensorV3
	case "torch._utils._rebuild_parameter", "torch._utils._rebuild_parameter_with_state",
		"torch.nn.parameter.Parameter", "torch.autograd.variable.Variable":
		return (*interpreter).parameter
	case "torch._tensor._rebuild_from_type", "torch._tensor._rebuild_from_type_v2", "torch.tensor._rebuild_from_type":
		return (*interpreter).subclass
	case "torch._utils._rebuild_qtensor":
		return (*interpreter).quantized
	case "torch._utils._rebuild_sparse_tensor", "torch._utils._rebuild_sparse_csr_tensor":
		return (*interpreter).sparse
	case "torch._utils._rebuild_device_tensor_from_cpu_tensor":
		return func(r *interpreter, call *pickle.Object) (pickle.Value, error) { return r.data(at(call.Args, 0)) }
	case "torch._utils._rebuild_device_tensor_from_numpy", "torch._utils._rebuild_xla_tensor":
		return (*interpreter).tensorFromArray
	case "torch.storage._load_from_bytes":
		return (*interpreter).embeddedStorage
	case "numpy.core.multiarray._reconstruct", "numpy._core.multiarray._reconstruct":
		return (*interpreter).array
	case "numpy.core.numeric._frombuffer", "numpy._core.numeric._frombuffer":
		return (*interpreter).arrayFromBuffer

	case "torch._utils._rebuild_wrapper_subclass":
		return func(_ *interpreter, call *pickle.Object) (pickle.Value, error) {
			return skip{reason: "a tensor of class " + nameOf(at(call.Args, 0))}, nil
		}
	case "torch._utils._rebuild_nested_tensor", "torch.nested._internal.nested_tensor._rebuild_njt":
		return unsupported("a nested tensor")
	case "torch._utils._rebuild_meta_tensor_no_storage":
		return unsupported("a meta tensor, which has no data")
	case "torch.nn.parameter.UninitializedParameter", "torch.nn.parameter.UninitializedBuffer":
		return unsupported("an uninitialized tensor, which has no data")
	case "numpy.ma.core._mareconstruct":
		return unsupported("a masked NumPy array")
	}
	if isTensorType(class) {
		return (*interpreter).tensorOfType
	}
	return nil
}

func unsupported(reason string) builder {
	return func(*interpreter, *pickle.Object) (pickle.Value, error) { return skip{reason: reason}, nil }
}

// isTensorType is true for torch.FloatTensor, torch.cuda.LongTensor and the like.
func isTensorType(class string) bool {
	kind, isTensor := strings.CutSuffix(class, "Tensor")
	kind, inTorch := strings.CutPrefix(kind, "torch.")
	return isTensor && inTorch && storageTypes[strings.TrimPrefix(kind, "cuda.")+"Storage"] != format.Invalid
}

// isTensor reports whether a value, as the pickle has it, stands for a tensor or a
// storage, even one that cannot be served.
func isTensor(value pickle.Value) bool {
	switch value := value.(type) {
	case *tensor, *storageRef:
		return true
	case *pickle.Object:
		class := classOf(value)
		return tensorBuilder(class) != nil && !isArrayOfOthers(value) || isQuantizedFunctional(class)
	}
	return false
}

var byteString = skip{reason: "a string of bytes", noTensor: true}

// interpretCall returns what a pickled call would produce, as interpret does.
func (r *interpreter) interpretCall(call *pickle.Object) (pickle.Value, error) {
	class, args := classOf(call), call.Args
	if build := tensorBuilder(class); build != nil {
		return build(r, call)
	}
	switch class {
	case "collections.OrderedDict", "collections.Counter":
		dict, err := r.dictOf(call)
		if err != nil {
			return nil, err
		}
		return r.withAttributes(dict, call.State)
	case "collections.defaultdict",
		"lightning.fabric.utilities.data.AttributeDict", "lightning.pytorch.utilities.parsing.AttributeDict",
		"lightning_fabric.utilities.data.AttributeDict", "pytorch_lightning.utilities.parsing.AttributeDict":
		return r.withAttributes(&call.Dict, call.State)
	case "builtins.set", "builtins.frozenset", "torch.Size", "collections.deque":
		if items := itemsOf(at(args, 0)); len(items) > 0 {
			return &pickle.List{Items: items}, nil
		}
		return &call.List, nil
	// TorchScript wraps its lists and dictionaries, to record their types.
	case "torch.jit._pickle.restore_type_tag", "torch.jit._pickle.build_tensorlist",
		"torch.jit._pickle.build_intlist", "torch.jit._pickle.build_doublelist", "torch.jit._pickle.build_boollist":
		return r.interpret(at(args, 0))

	case "torch.device":
		return deviceName(args), nil
	case "numpy.core.multiarray.scalar", "numpy._core.multiarray.scalar":
		return r.numpyScalar(args)
	case "_codecs.encode", "builtins.bytes", "builtins.bytearray":
		return byteString, nil
	}
	return r.instance(call)
}

// dictOf returns the entries of an OrderedDict or a Counter. Python 2, and
// Counter, pass them as an argument instead of adding them afterwards.
func (r *interpreter) dictOf(call *pickle.Object) (*pickle.Dict, error) {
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
	return dict, r.charge(2 * visitCost * len(pairs))
}

func deviceName(args []pickle.Value) pickle.Value {
	kind, ok := at(args, 0).(string)
	if !ok {
		return skip{reason: "a torch.device", noTensor: true}
	}
	if index, ok := at(args, 1).(int64); ok {
		return fmt.Sprint(kind, ":", index)
	}
	return kind
}
