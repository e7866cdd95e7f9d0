package torch

import (
	"fmt"
	"slices"
	"strings"

	"ndfs/format"
	"ndfs/format/internal/pickle"
)

// argWholeShape is in the arguments of _rebuild_wrapper_subclass.
const argWholeShape = 2

// distributed returns the shard that a DTensor holds. It returns nil if the state has
// a form that is not known, and the caller then skips the tensor.
func (r *interpreter) distributed(args []pickle.Value, state pickle.Value) (pickle.Value, error) {
	attributes, _ := r.attributes(state)
	local, err := r.interpret(lookup(attributes, "_local_tensor"))
	if err != nil {
		return nil, err
	}
	shard, ok := local.(*tensor)
	if !ok {
		return nil, nil
	}
	shape, err := sizes(at(args, argWholeShape), "shape")
	if err != nil {
		return nil, err
	}
	spec := r.attributesOf(lookup(attributes, "_spec"))
	placements := itemsOf(lookup(spec, "placements"))
	mesh, err := r.meshShape(r.attributesOf(lookup(spec, "mesh")))
	if err != nil || len(mesh) == 0 || len(mesh) != len(placements) {
		return nil, err
	}
	t := *shard
	t.Placement = &format.Placement{Shape: shape, Mesh: mesh}
	whole := slices.Equal(t.Shape, shape)
	for axis, placement := range placements {
		text := r.placementText(callOf(placement))
		t.Placement.Placements = append(t.Placement.Placements, text)
		// A Partial tensor has the whole shape, but is only one term of a sum.
		whole = whole && (mesh[axis] == 1 || text == "Replicate" || strings.Contains(text, "Shard("))
	}
	if !whole {
		t.warning = "only one rank's share of a DTensor, not the whole tensor"
	}
	others := slices.DeleteFunc(slices.Clone(attributes), func(e pickle.Entry) bool { return e.Key == "_local_tensor" || e.Key == "_spec" })
	return r.withAttributes(&t, &pickle.Dict{Entries: others})
}

func (r *interpreter) attributesOf(value pickle.Value) []pickle.Entry {
	attributes, _ := r.attributes(callOf(value).State)
	return attributes
}

// meshShape returns the number of ranks along each axis of a DeviceMesh, or nil. Older
// releases keep the ranks in a tensor. Newer ones keep a layout, in which the size of
// an axis may be given as its factors.
func (r *interpreter) meshShape(mesh []pickle.Entry) ([]int64, error) {
	if ranks, err := r.part(lookup(mesh, "mesh")); err != nil {
		return nil, err
	} else if ranks != nil {
		return ranks.Shape, nil
	}
	layout := r.attributesOf(lookup(mesh, "_layout"))
	axes := itemsOf(lookup(layout, "axes"))
	if size, ok := lookup(layout, "shape").(int64); ok {
		axes = []pickle.Value{size}
	} else if axes == nil {
		axes = itemsOf(lookup(layout, "shape"))
	}
	if len(axes) > format.MaxRank {
		return nil, nil
	}
	var shape []int64
	for _, axis := range axes {
		if _, ok := axis.(*pickle.Object); ok {
			axis = lookup(r.attributesOf(axis), "shape")
		}
		if size, ok := axis.(int64); ok {
			axis = &pickle.Tuple{Items: []pickle.Value{size}}
		}
		factors, err := sizes(axis, "mesh")
		if err != nil {
			return nil, nil
		}
		ranks, err := format.ByteSize(format.Uint8, factors)
		if err != nil {
			return nil, err
		}
		shape = append(shape, ranks)
	}
	return shape, nil
}

// placementText returns a placement much as it is written in Python, such as "Shard(0)".
func (r *interpreter) placementText(call *pickle.Object) string {
	const mostFields, mostBytes = 4, 40
	fields := r.stateEntries(call.State)
	var arguments []string
	for _, field := range fields[:min(len(fields), mostFields)] {
		switch field.Value.(type) {
		case int64, string:
			arguments = append(arguments, fmt.Sprintf("%.*s", mostBytes, keyText(field.Value)))
		}
	}
	name := fmt.Sprintf("%.*s", mostBytes, globalOf(call.Callable).Name)
	if len(arguments) == 0 {
		return name
	}
	return name + "(" + strings.Join(arguments, ", ") + ")"
}
