package view

import (
	"context"

	"ndfs/format"
	"ndfs/internal/cast"
)

// dequantizes reports whether the view's first cast, which is then to float32, turns
// stored codes into the numbers that they stand for. That happens before any slice, so
// that a slice may cut into a block.
func (v View) dequantizes() bool { return len(v.casts) > 0 && isQuantized(v.tensor) }

func isQuantized(t *format.Tensor) bool {
	return t.Quantization != nil || t.DType.Kind() == format.KindPacked
}

// dequantized returns the float32 values of t, given its stored items.
func dequantized(t *format.Tensor, stored array, locate Locator) (array, error) {
	q := t.Quantization
	if q != nil && q.Scales == nil && t.DType == format.Int32 {
		return stored.converted(4, cast.AffineInt32(float32(q.Scale), int32(q.ZeroPoint))), nil
	}
	toFloat32, err := cast.Between(t.DType, format.Float32)
	if err != nil {
		return array{}, err
	}
	elements, _ := t.DType.Block()
	codes := array{stored.converted(4*elements, toFloat32).Extent, 4}
	switch {
	case q == nil:
		return codes, nil
	case q.Scales == nil:
		return codes.converted(4, func(dst, src []byte) {
			cast.Affine(dst, src, float64(float32(q.Scale)), float32(q.ZeroPoint))
		}), nil
	}
	c := perChannel{codes: codes, run: stridesOf(t.Shape)[q.Axis]}
	if c.scales, err = openAs(q.Scales, format.Float64, locate); err != nil {
		return array{}, err
	}
	if c.zeroPoints, err = openAs(q.ZeroPoints, format.Float32, locate); err != nil {
		return array{}, err
	}
	return computed(codes.count(), 4, c.fill, c.prefetch), nil
}

func openAs(t *format.Tensor, dtype format.DType, locate Locator) (array, error) {
	v, err := Of(t).cast(dtype)
	if err != nil {
		return array{}, err
	}
	raw, err := v.openRaw(locate)
	return array{raw, dtype.Size()}, err
}

// perChannel dequantizes with a scale and a zero point for each index of one axis. In C
// order, runs of elements belong to each channel in turn, round and round.
type perChannel struct {
	codes, scales, zeroPoints array
	run                       int64
}

// channels returns the first channel that n elements need, and how many they need in
// turn. An embedding may have millions, so a read gets only its own.
func (c perChannel) channels(first, n int64) (start, count int64) {
	start = first / c.run
	return start % c.scales.count(), min((first+n-1)/c.run+1-start, c.scales.count())
}

func (c perChannel) prefetch(first, n int64) {
	c.codes.prefetch(first, n)
	start, count := c.channels(first, n)
	for _, a := range []array{c.scales, c.zeroPoints} {
		a.prefetch(start, count)
		a.prefetch(0, start+count-a.count())
	}
}

func (c perChannel) fill(ctx context.Context, dst []byte, first int64) error {
	start, count := c.channels(first, int64(len(dst))/4)
	scales, zeroPoints := make([]float64, count), make([]float32, count)
	if err := c.scales.readAround(ctx, cast.Bytes(scales), start); err != nil {
		return err
	}
	if err := c.zeroPoints.readAround(ctx, cast.Bytes(zeroPoints), start); err != nil {
		return err
	}
	if err := c.codes.ReadFull(ctx, dst, 4*first); err != nil {
		return err
	}
	n := c.run - first%c.run
	for i := 0; len(dst) > 0; i++ {
		if i == len(scales) {
			i = 0
		}
		run := dst[:4*min(n, int64(len(dst))/4)]
		cast.Affine(run, run, scales[i], zeroPoints[i])
		dst, n = dst[len(run):], c.run
	}
	return nil
}

// readAround fills dst with the items from first, and after the last goes on from the
// start.
func (a array) readAround(ctx context.Context, dst []byte, first int64) error {
	n := min(int64(len(dst)), a.Length-first*a.size)
	if err := a.ReadFull(ctx, dst[:n], first*a.size); err != nil {
		return err
	}
	return a.ReadFull(ctx, dst[n:], 0)
}
