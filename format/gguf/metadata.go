package gguf

import (
	"encoding/json"
	"math"
	"math/bits"
	"strconv"

	"ndfs/format"
	"ndfs/format/internal/bounds"
)

type valueType uint32

const (
	typeUint8 valueType = iota
	typeInt8
	typeUint16
	typeInt16
	typeUint32
	typeInt32
	typeFloat32
	typeBool
	typeString
	typeArray
	typeUint64
	typeInt64
	typeFloat64
)

// valueBytes is the size of each type. For a string or an array it is the smallest
// possible size.
var valueBytes = [...]uint64{
	typeUint8: 1, typeInt8: 1, typeBool: 1, typeUint16: 2, typeInt16: 2,
	typeUint32: 4, typeInt32: 4, typeFloat32: 4, typeUint64: 8, typeInt64: 8, typeFloat64: 8,
	typeString: 8, typeArray: 12,
}

// A longer array than maxWholeArray is summarised by its first summaryItems
// items. The limit keeps an array with a value for each layer, but not a vocabulary.
const (
	maxWholeArray = 256
	summaryItems  = 8
)

// readMetadata returns the keys as a JSON object, in their stored order.
func (p *parser) readMetadata(pairs uint64) json.RawMessage {
	out := []byte{'{'}
	for i := uint64(0); i < pairs && p.Err() == nil; i++ {
		if i > 0 {
			out = append(out, ',')
		}
		key := p.readName()
		out = append(appendString(out, key), ':')
		if kind := p.readType(); key == alignmentKey {
			p.readAlignment(kind)
			out = strconv.AppendInt(out, p.alignment, 10)
		} else {
			out = p.appendValue(out, kind, 0)
		}
	}
	return append(out, '}')
}

func (p *parser) readAlignment(kind valueType) {
	at := p.Pos()
	p.alignment = int64(p.Uint32("the alignment"))
	if kind != typeUint32 || bits.OnesCount64(uint64(p.alignment)) != 1 {
		p.Failf(format.ErrCorrupt, at, "expected %s to be a power of two of type uint32, found %d of type %d", alignmentKey, p.alignment, kind)
	}
}

func (p *parser) readType() valueType {
	at := p.Pos()
	kind := p.Uint32("a value's type")
	if kind >= uint32(len(valueBytes)) {
		p.Failf(format.ErrCorrupt, at, "expected a value's type, found %d", kind)
		return typeUint8
	}
	return valueType(kind)
}

// readLength reads the number of items in a string or an array.
func (p *parser) readLength(item valueType) int64 {
	length := p.Uint64("a length")
	if p.limitCount(length, valueBytes[item]); p.Err() != nil {
		return 0
	}
	return int64(length)
}

func (p *parser) appendValue(out []byte, kind valueType, depth uint64) []byte {
	const what = "a value"
	switch kind {
	case typeUint8:
		return strconv.AppendUint(out, uint64(p.Uint8(what)), 10)
	case typeInt8:
		return strconv.AppendInt(out, int64(int8(p.Uint8(what))), 10)
	case typeUint16:
		return strconv.AppendUint(out, uint64(p.Uint16(what)), 10)
	case typeInt16:
		return strconv.AppendInt(out, int64(int16(p.Uint16(what))), 10)
	case typeUint32:
		return strconv.AppendUint(out, uint64(p.Uint32(what)), 10)
	case typeInt32:
		return strconv.AppendInt(out, int64(int32(p.Uint32(what))), 10)
	case typeUint64:
		return strconv.AppendUint(out, p.Uint64(what), 10)
	case typeInt64:
		return strconv.AppendInt(out, int64(p.Uint64(what)), 10)
	case typeFloat32:
		return appendFloat(out, float64(math.Float32frombits(p.Uint32(what))), 32)
	case typeFloat64:
		return appendFloat(out, math.Float64frombits(p.Uint64(what)), 64)
	case typeBool:
		return strconv.AppendBool(out, p.Uint8(what) != 0)
	case typeString:
		return appendString(out, string(p.Bytes(p.readLength(typeUint8), "a string")))
	default:
		return p.appendArray(out, depth+1)
	}
}

func (p *parser) readArrayStart(depth uint64) (item valueType, length int64) {
	p.check(bounds.Limit(depth, format.MaxNesting, "levels of nesting"))
	item = p.readType()
	return item, p.readLength(item)
}

func (p *parser) appendArray(out []byte, depth uint64) []byte {
	item, length := p.readArrayStart(depth)
	if length <= maxWholeArray {
		return p.appendItems(out, item, length, depth)
	}
	p.prefetcher.noteLongArray(p.Pos(), length)
	out = strconv.AppendInt(append(out, `{"length":`...), length, 10)
	out = p.appendItems(append(out, `,"first":`...), item, summaryItems, depth)
	p.skipItems(item, length-summaryItems, depth)
	return append(out, '}')
}

func (p *parser) appendItems(out []byte, item valueType, count int64, depth uint64) []byte {
	out = append(out, '[')
	for i := int64(0); i < count && p.Err() == nil; i++ {
		if i > 0 {
			out = append(out, ',')
		}
		out = p.appendValue(out, item, depth)
	}
	return append(out, ']')
}

func (p *parser) skipItems(item valueType, count int64, depth uint64) {
	if item != typeString && item != typeArray {
		p.Skip(count*int64(valueBytes[item]), "an array")
		return
	}
	for ; count > 0 && p.Err() == nil; count-- {
		if item == typeString {
			p.Skip(p.readLength(typeUint8), "a string")
		} else {
			inner, length := p.readArrayStart(depth + 1)
			p.skipItems(inner, length, depth+1)
		}
	}
}

func appendString(out []byte, text string) []byte {
	quoted, _ := json.Marshal(text) // cannot fail: bad UTF-8 is replaced
	return append(out, quoted...)
}

func appendFloat(out []byte, value float64, bitSize int) []byte {
	switch {
	case math.IsNaN(value):
		return append(out, `"NaN"`...)
	case math.IsInf(value, 1):
		return append(out, `"Infinity"`...)
	case math.IsInf(value, -1):
		return append(out, `"-Infinity"`...)
	}
	return strconv.AppendFloat(out, value, 'g', -1, bitSize)
}
