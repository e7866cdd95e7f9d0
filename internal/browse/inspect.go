package browse

import (
	"ndfs/format"
	"ndfs/internal/formats"
	"ndfs/internal/inspect"
)

// ToInspect returns a checkpoint's tensors as package inspect takes them. A quantized
// or packed one is cast here, because a daemon may have to do that.
func ToInspect(c Checkpoint) ([]inspect.Tensor, error) {
	index := &c.Summary().Index
	if index.Records != nil {
		return nil, formats.ErrRecords
	}
	tensors := make([]inspect.Tensor, len(index.Tensors))
	for position, described := range index.Tensors {
		stored, locate, err := c.View(position, nil)
		if err != nil {
			return nil, err
		}
		t := inspect.Tensor{Name: described.Name, View: stored, Locate: locate, Sparse: described.Sparse}
		if described.Quantization != nil || stored.DType().Kind() == format.KindPacked {
			if cast, locate, err := c.View(position, []string{format.Float32.String()}); err == nil {
				t.View, t.Locate, t.CastFrom = cast, locate, &stored
			} else if described.Quantization != nil {
				return nil, err
			}
		}
		tensors[position] = t
	}
	return tensors, nil
}
