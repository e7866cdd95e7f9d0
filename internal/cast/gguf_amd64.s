#include "textflag.h"

// Each loop decodes a block a round, for at least one round.

// SIGNED writes eight bytes as floats, times the scale in Y0.
#define SIGNED(from, to) \
	VPMOVSXBD from(SI), Y1 \
	VCVTDQ2PS Y1, Y1       \
	VMULPS    Y1, Y0, Y1   \
	VMOVUPS   Y1, to(DI)

// func fromQ80AVX2(dst, src *byte, rounds int)
TEXT ·fromQ80AVX2(SB), NOSPLIT, $0-24
	MOVQ dst+0(FP), DI
	MOVQ src+8(FP), SI
	MOVQ rounds+16(FP), CX

loop:
	PREFETCHT0   1024(SI)
	VPBROADCASTW (SI), X0
	VCVTPH2PS    X0, Y0
	SIGNED(2, 0)
	SIGNED(10, 32)
	SIGNED(18, 64)
	SIGNED(26, 96)
	ADDQ         $128, DI
	ADDQ         $34, SI
	DECQ         CX
	JNZ          loop
	VZEROUPPER
	RET

// SIX_BITS is sixBitScales for the word at the offset, and the halves of the last word
// that are at the shift. It stores the products with the float16 at d on the stack.
#define SIX_BITS(offset, shift, d, to) \
	MOVL         offset(SI), AX  \
	MOVL         AX, BX          \
	MOVL         12(SI), DX      \
	ANDL         $0x3f3f3f3f, AX \
	SHRL         $2, BX          \
	ANDL         $0x30303030, BX \
	SHRL         $shift, DX      \
	ANDL         $0x0f0f0f0f, DX \
	ORL          DX, BX          \
	VMOVD        AX, X1          \
	VPINSRD      $1, BX, X1, X1  \
	VPMOVZXBD    X1, Y1          \
	VCVTDQ2PS    Y1, Y1          \
	VPBROADCASTW d(SI), X0       \
	VCVTPH2PS    X0, Y0          \
	VMULPS       Y1, Y0, Y0      \
	VMOVUPS      Y0, to(SP)

// NIBBLES writes the low and the high halves of eight bytes, which belong to two
// groups. Y4 to Y7 hold the scale and the minimum of each, and Y8 holds 15.
#define NIBBLES(from, to) \
	VPMOVZXBD from(R8), Y0 \
	VPSRLD    $4, Y0, Y1   \
	VPAND     Y8, Y0, Y0   \
	VCVTDQ2PS Y0, Y0       \
	VCVTDQ2PS Y1, Y1       \
	VMULPS    Y0, Y4, Y0   \
	VMULPS    Y1, Y6, Y1   \
	VSUBPS    Y5, Y0, Y0   \
	VSUBPS    Y7, Y1, Y1   \
	VMOVUPS   Y0, to(DI)   \
	VMOVUPS   Y1, (128+to)(DI)

// func fromQ4KAVX2(dst, src *byte, rounds int)
TEXT ·fromQ4KAVX2(SB), NOSPLIT, $64-24
	MOVQ         dst+0(FP), DI
	MOVQ         src+8(FP), SI
	MOVQ         rounds+16(FP), CX
	MOVL         $15, AX
	VMOVD        AX, X8
	VPBROADCASTD X8, Y8

block:
	SIX_BITS(4, 0, 0, 0)
	SIX_BITS(8, 4, 2, 32)
	LEAQ 16(SI), R8
	XORL R9, R9

twoGroups:
	PREFETCHT0   1024(R8)
	VBROADCASTSS 0(SP)(R9*8), Y4
	VBROADCASTSS 32(SP)(R9*8), Y5
	VBROADCASTSS 4(SP)(R9*8), Y6
	VBROADCASTSS 36(SP)(R9*8), Y7
	NIBBLES(0, 0)
	NIBBLES(8, 32)
	NIBBLES(16, 64)
	NIBBLES(24, 96)
	ADDQ         $256, DI
	ADDQ         $32, R8
	INCL         R9
	CMPL         R9, $4
	JNE          twoGroups
	MOVQ         R8, SI
	DECQ         CX
	JNZ          block
	VZEROUPPER
	RET
