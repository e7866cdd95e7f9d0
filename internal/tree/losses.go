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

// CheckSkipped refuses to take tensors in place of their container if one was skipped,
// and either strict is set or none is left.
func CheckSkipped(skipped []format.Skipped, left int, strict bool) error {
	lost := slices.DeleteFunc(slices.Clone(skipped), func(s format.Skipped) bool { return s.NoTensor })
	if len(lost) == 0 || left > 0 && !strict {
		return nil
	}
	message := fmt.Sprintf("ndfs cannot read %q%s: %s", lost[0].Name, andMore(len(lost)-1), lost[0].Reason)
	if left == 0 {
		message = "no tensor is left, because " + message
	}
	return errkind.Mark(errors.New(message), format.ErrUnsupported)
}

func andMore(n int) string {
	if n == 0 {
		return ""
	}
	return fmt.Sprintf(" (and %d more)", n)
}

// Losses returns a line for each thing that a copy of the described tensors lacks.
func (d *Description) Losses() (lines []string) {
	for _, s := range d.Skipped {
		lines = append(lines, fmt.Sprintf("leaving out %q: %s", s.Name, text.Escape(s.Reason)))
	}
	for _, w := range d.copyWarnings() {
		lines = append(lines, fmt.Sprintf("%q: %s", w.Name, text.Escape(w.Reason)))
	}
	return lines
}

// copyWarnings returns the container's warnings, and those that apply once its tensors
// are apart from index.json. A model may have hundreds of one kind, so they share a warning.
func (d *Description) copyWarnings() []format.Warning {
	var quantized, shards []string
	for _, t := range d.Tensors {
		if t.Quantization != nil {
			quantized = append(quantized, t.Name)
		}
		if t.Placement != nil {
			shards = append(shards, t.Name)
		}
	}
	warnings := slices.Clone(d.Warnings)
	add := func(names []string, one, advice string) {
		if len(names) > 1 {
			one += fmt.Sprintf(" (as for %s)", text.Count(len(names)-1, "other tensor"))
		}
		if len(names) > 0 {
			warnings = append(warnings, format.Warning{Name: names[0], Reason: one + "; " + advice})
		}
	}
	add(quantized, "it is quantized, and these are its stored integers, without their scale",
		"NAME@float32.npy and .ndfs/as@float32.safetensors have the real values")
	add(shards, "it is one rank's shard of a DTensor, and not the whole", "`ndfs ls` gives the whole shape")
	return warnings
}

// LossesOf returns the Losses of a file that converts a container, and nil for any other.
func LossesOf(file File) []string {
	if converted, ok := file.(*convertedFile); ok {
		return converted.source().Losses()
	}
	return nil
}
