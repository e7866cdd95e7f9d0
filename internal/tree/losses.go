package tree

import (
	"errors"
	"fmt"
	"slices"

	"ndfs/format"
	"ndfs/internal/errkind"
	"ndfs/internal/text"
)

// python/ndfs/_losses.py follows the same rules as this file, since a client may have
// only index.json to go by.

// CheckSkipped refuses to take the tensors that are left in place of their container.
// If there are none, it does so for a skipped tensor or a warning, which then says where
// the weights are. Otherwise it does so only if strict is set and a tensor was skipped.
func CheckSkipped(skipped []format.Skipped, warnings []format.Warning, left int, strict bool) error {
	lost := slices.DeleteFunc(slices.Clone(skipped), func(s format.Skipped) bool { return s.NoTensor })
	var message string
	switch {
	case len(lost) > 0 && left == 0:
		message = fmt.Sprintf("no tensor is left, because ndfs cannot read %q%s: %s", lost[0].Name, text.AndMore(len(lost)-1), lost[0].Reason)
	case len(lost) > 0 && strict:
		message = fmt.Sprintf("ndfs cannot read %q%s: %s", lost[0].Name, text.AndMore(len(lost)-1), lost[0].Reason)
	case len(warnings) > 0 && left == 0:
		message = fmt.Sprintf("it has no tensor to give, and there is a warning about %q%s: %s", warnings[0].Name, text.AndMore(len(warnings)-1), warnings[0].Reason)
	default:
		return nil
	}
	return errkind.Mark(errors.New(message), format.ErrUnsupported)
}

// Losses says what a copy of the described tensors lacks. It has a line for each skipped
// entry, and one for all the warnings that have the same reason.
func (d *Description) Losses() (lines []string) {
	for _, s := range d.Skipped {
		lines = append(lines, fmt.Sprintf("leaving out %q: %s", s.Name, text.Escape(s.Reason)))
	}
	warnings, alike := d.copyWarnings(), make(map[string]int)
	for _, w := range warnings {
		alike[w.Reason]++
	}
	for _, w := range warnings {
		if n := alike[w.Reason]; n > 0 {
			lines, alike[w.Reason] = append(lines, fmt.Sprintf("%q%s: %s", w.Name, text.AndMore(n-1), text.Escape(w.Reason))), 0
		}
	}
	return lines
}

// copyWarnings returns the container's warnings, and one for each tensor whose integers
// would be copied without their scale.
func (d *Description) copyWarnings() []format.Warning {
	warnings := slices.Clone(d.Warnings)
	for _, t := range d.Tensors {
		if t.Quantization != nil {
			warnings = append(warnings, format.Warning{Name: t.Name, Reason: "quantized, and given as the stored integers, without their scale; " +
				"NAME@float32.npy and .ndfs/as@float32.safetensors have the real values"})
		}
	}
	return warnings
}

// LossesOf returns the Losses of a file that converts a container, and nil for any other.
func LossesOf(file File) []string {
	if converted, ok := file.(*convertedFile); ok {
		return converted.source().Losses()
	}
	return nil
}
