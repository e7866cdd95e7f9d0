package pickle

import "slices"

// The opcodes that protocols 2 to 5 use, under pickletools' names.
const (
	opMark           = '('
	opEmptyTuple     = ')'
	opStop           = '.'
	opPop            = '0'
	opPopMark        = '1'
	opDup            = '2'
	opBinBytes       = 'B'
	opShortBinBytes  = 'C'
	opBinFloat       = 'G'
	opInt            = 'I'
	opBinInt         = 'J'
	opBinInt1        = 'K'
	opBinInt2        = 'M'
	opNone           = 'N'
	opBinPersID      = 'Q'
	opReduce         = 'R'
	opBinString      = 'T'
	opShortBinString = 'U'
	opBinUnicode     = 'X'
	opEmptyList      = ']'
	opAppend         = 'a'
	opBuild          = 'b'
	opGlobal         = 'c'
	opAppends        = 'e'
	opBinGet         = 'h'
	opLongBinGet     = 'j'
	opObj            = 'o'
	opBinPut         = 'q'
	opLongBinPut     = 'r'
	opSetItem        = 's'
	opTuple          = 't'
	opSetItems       = 'u'
	opEmptyDict      = '}'

	opProto           = 0x80
	opNewObj          = 0x81
	opExt1            = 0x82
	opExt2            = 0x83
	opExt4            = 0x84
	opTuple1          = 0x85
	opTuple2          = 0x86
	opTuple3          = 0x87
	opNewTrue         = 0x88
	opNewFalse        = 0x89
	opLong1           = 0x8a
	opLong4           = 0x8b
	opShortBinUnicode = 0x8c
	opBinUnicode8     = 0x8d
	opBinBytes8       = 0x8e
	opEmptySet        = 0x8f
	opAddItems        = 0x90
	opFrozenSet       = 0x91
	opNewObjEx        = 0x92
	opStackGlobal     = 0x93
	opMemoize         = 0x94
	opFrame           = 0x95
	opByteArray8      = 0x96
)

// operations holds what each opcode does, apart from opStop.
var operations = [256]func(*machine){
	opProto: (*machine).protocol,
	opFrame: (*machine).frame,

	opNone:     func(m *machine) { m.push(nil) },
	opNewTrue:  func(m *machine) { m.push(true) },
	opNewFalse: func(m *machine) { m.push(false) },
	opBinInt1:  func(m *machine) { m.push(int64(m.number(1))) },
	opBinInt2:  func(m *machine) { m.push(int64(m.number(2))) },
	opBinInt:   func(m *machine) { m.push(int64(int32(m.number(4)))) },
	opInt:      func(m *machine) { m.push(m.decimal()) },
	opLong1:    func(m *machine) { m.push(long(m.lengthPrefixed(1))) },
	opLong4:    func(m *machine) { m.push(long(m.lengthPrefixed(4))) },
	opBinFloat: func(m *machine) { m.push(m.float()) },

	opShortBinString:  func(m *machine) { m.pushString(1, true) },
	opShortBinUnicode: func(m *machine) { m.pushString(1, true) },
	opBinString:       func(m *machine) { m.pushString(4, true) },
	opBinUnicode:      func(m *machine) { m.pushString(4, true) },
	opBinUnicode8:     func(m *machine) { m.pushString(8, true) },
	opShortBinBytes:   func(m *machine) { m.pushString(1, false) },
	opBinBytes:        func(m *machine) { m.pushString(4, false) },
	opBinBytes8:       func(m *machine) { m.pushString(8, false) },
	opByteArray8:      func(m *machine) { m.pushString(8, false) },

	opEmptyTuple: func(m *machine) { m.push(&Tuple{}) },
	opTuple1:     func(m *machine) { m.pushTuple(m.popN(1)) },
	opTuple2:     func(m *machine) { m.pushTuple(m.popN(2)) },
	opTuple3:     func(m *machine) { m.pushTuple(m.popN(3)) },
	opTuple:      func(m *machine) { m.pushTuple(m.popMark()) },
	opFrozenSet:  func(m *machine) { m.push(&Tuple{Items: slices.Clone(m.popMark()), Set: true}) },
	opEmptyList:  func(m *machine) { m.push(&List{}) },
	opEmptySet:   func(m *machine) { m.push(&List{Set: true}) },
	opEmptyDict:  func(m *machine) { m.push(&Dict{}) },
	opAppend:     func(m *machine) { m.addItems(m.popN(1)) },
	opAppends:    func(m *machine) { m.addItems(m.popMark()) },
	opAddItems:   func(m *machine) { m.addItems(m.popMark()) },
	opSetItem:    func(m *machine) { m.addEntries(m.popN(2)) },
	opSetItems:   func(m *machine) { m.addEntries(m.popMark()) },

	opGlobal:      func(m *machine) { m.pushGlobal(Global{m.line(), m.line()}) },
	opStackGlobal: (*machine).stackGlobal,
	opExt1:        func(m *machine) { m.push(extension(m.number(1))) },
	opExt2:        func(m *machine) { m.push(extension(m.number(2))) },
	opExt4:        func(m *machine) { m.push(extension(m.number(4))) },
	opReduce:      func(m *machine) { m.call(m.popN(2)) },
	opNewObj:      func(m *machine) { m.call(m.popN(2)) },
	opNewObjEx:    func(m *machine) { m.call(m.popN(3)) },
	opObj:         (*machine).classicInstance,
	opBuild:       (*machine).build,
	opBinPersID:   (*machine).persistent,

	opMark:       func(m *machine) { m.marks = append(m.marks, len(m.stack)) },
	opPop:        func(m *machine) { m.popN(1) },
	opPopMark:    func(m *machine) { m.popMark() },
	opDup:        func(m *machine) { m.push(m.top()) },
	opBinPut:     func(m *machine) { m.memo.put(m.number(1), m.top()) },
	opLongBinPut: func(m *machine) { m.memo.put(m.number(4), m.top()) },
	opMemoize:    func(m *machine) { m.memo.put(m.memo.count(), m.top()) },
	opBinGet:     func(m *machine) { m.pushMemo(m.number(1)) },
	opLongBinGet: func(m *machine) { m.pushMemo(m.number(4)) },
}
