package view

import (
	"fmt"
	"math"
	"strconv"

	"ndfs/format"
	"ndfs/internal/cast"
	"ndfs/internal/extent"
)

// maxTextBytes leaves room to add an offset without overflow.
const maxTextBytes = math.MaxInt64 / 4

// column prints the values of one type.
type column struct {
	width int64 // of the longest value, and the space or newline after it
	print func(text, item []byte) []byte
}

func columnFor(dtype format.DType) (column, error) {
	unused := 64 - 8*dtype.Size()
	switch dtype.Kind() {
	case format.KindBool:
		return column{2, func(text, item []byte) []byte { return append(text, '0'+min(item[0], 1)) }}, nil
	case format.KindInt:
		longest := strconv.FormatInt(int64(math.MinInt64)>>unused, 10)
		return column{int64(len(longest)) + 1, func(text, item []byte) []byte {
			return strconv.AppendInt(text, cast.Int(item), 10)
		}}, nil
	case format.KindUint:
		longest := strconv.FormatUint(uint64(math.MaxUint64)>>unused, 10)
		return column{int64(len(longest)) + 1, func(text, item []byte) []byte {
			return strconv.AppendUint(text, cast.Uint(item), 10)
		}}, nil
	case format.KindFloat:
		return floatColumn(dtype), nil
	case format.KindPacked:
		return column{}, fmt.Errorf("%s is packed, and .txt needs numbers; cast it first, as in NAME@float32.txt", dtype)
	default:
		return column{}, fmt.Errorf(".txt cannot hold %s; use .npy or .raw", dtype)
	}
}

// floatColumn prints a fixed number of digits, enough to distinguish all values of
// the type. The shortest text for a value would not do: it can read back as
// another value if the reader parses it as float64 first, as NumPy does.
func floatColumn(dtype format.DType) column {
	digits, longestExponent := 9, "e-45"
	switch dtype {
	case format.Float16:
		digits = 5
	case format.Float64:
		digits, longestExponent = 17, "e-324"
	}
	decode := cast.Decoder(dtype)
	return column{int64(len("-.") + digits + len(longestExponent) + 1), func(text, item []byte) []byte {
		switch x := decode(item); {
		case math.IsNaN(x):
			return append(text, "nan"...)
		case math.IsInf(x, 1):
			return append(text, "inf"...)
		case math.IsInf(x, -1):
			return append(text, "-inf"...)
		default:
			return strconv.AppendFloat(text, x, 'e', digits-1, 64)
		}
	}}
}

func (v View) textSize() (int64, error) {
	col, err := columnFor(v.DType())
	if err != nil {
		return 0, err
	}
	count := v.Bytes() / v.DType().Size()
	if count > maxTextBytes/col.width {
		return 0, fmt.Errorf("shape %v as text is too large to exist", v.shape)
	}
	return count * col.width, nil
}

func (v View) openText(raw extent.Extent) (extent.Extent, error) {
	if _, err := v.textSize(); err != nil {
		return extent.Extent{}, err
	}
	col, _ := columnFor(v.DType())
	size, perLine := v.DType().Size(), int64(1)
	if len(v.shape) > 0 {
		perLine = v.shape[len(v.shape)-1]
	}
	return array{raw, size}.mapped(col.width, func(dst, src []byte, position int64) {
		for ; len(src) > 0; dst, src = dst[col.width:], src[size:] {
			position++
			col.writeCell(dst[:col.width], src[:size], position%perLine == 0)
		}
	}).Extent, nil
}

func (c column) writeCell(cell, item []byte, endsLine bool) {
	last := len(cell) - 1
	text := c.print(cell[:0], item)
	padding := last - len(text)
	copy(cell[padding:], text)
	for i := range padding {
		cell[i] = ' '
	}
	cell[last] = ' '
	if endsLine {
		cell[last] = '\n'
	}
}
