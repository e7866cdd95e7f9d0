#include "textflag.h"

// Each loop converts 16 elements a round, for at least one round.

// NEXT ends a round that wrote and read the given numbers of bytes.
#define NEXT(written, read) \
	ADDQ $written, DI \
	ADDQ $read, SI    \
	DECQ CX

#define BROADCAST(value, X, Y) \
	MOVL         $value, AX \
	VMOVD        AX, X      \
	VPBROADCASTD X, Y

// ROUND_BFLOAT16 is roundToBFloat16 for eight values, with each result left in
// the low half of its lane. Y5 to Y7 hold constants.
#define ROUND_BFLOAT16(Y) \
	VCMPPS    $3, Y, Y, Y2  \ // the lanes that are NaN
	VPOR      Y5, Y, Y3    \ // those made quiet
	VPSRLD    $16, Y, Y4    \
	VPAND     Y6, Y4, Y4   \ // the last bit kept breaks a tie
	VPADDD    Y7, Y, Y     \
	VPADDD    Y4, Y, Y      \
	VBLENDVPS Y2, Y3, Y, Y  \
	VPSRLD    $16, Y, Y

// func fromFloat16AVX2(dst, src *byte, rounds int)
TEXT ·fromFloat16AVX2(SB), NOSPLIT, $0-24
	MOVQ dst+0(FP), DI
	MOVQ src+8(FP), SI
	MOVQ rounds+16(FP), CX

loop:
	VCVTPH2PS (SI), Y0
	VCVTPH2PS 16(SI), Y1
	VMOVDQU   Y0, (DI)
	VMOVDQU   Y1, 32(DI)
	NEXT(64, 32)
	JNZ       loop
	VZEROUPPER
	RET

// func fromBFloat16AVX2(dst, src *byte, rounds int)
TEXT ·fromBFloat16AVX2(SB), NOSPLIT, $0-24
	MOVQ dst+0(FP), DI
	MOVQ src+8(FP), SI
	MOVQ rounds+16(FP), CX

loop:
	VPMOVZXWD (SI), Y0
	VPMOVZXWD 16(SI), Y1
	VPSLLD    $16, Y0, Y0
	VPSLLD    $16, Y1, Y1
	VMOVDQU   Y0, (DI)
	VMOVDQU   Y1, 32(DI)
	NEXT(64, 32)
	JNZ       loop
	VZEROUPPER
	RET

// func toFloat16AVX2(dst, src *byte, rounds int)
TEXT ·toFloat16AVX2(SB), NOSPLIT, $0-24
	MOVQ dst+0(FP), DI
	MOVQ src+8(FP), SI
	MOVQ rounds+16(FP), CX

loop:
	VMOVDQU   (SI), Y0
	VMOVDQU   32(SI), Y1
	VCVTPS2PH $0, Y0, X0 // 0 rounds to nearest even
	VCVTPS2PH $0, Y1, X1
	VMOVDQU   X0, (DI)
	VMOVDQU   X1, 16(DI)
	NEXT(32, 64)
	JNZ       loop
	VZEROUPPER
	RET

// func toBFloat16AVX2(dst, src *byte, rounds int)
TEXT ·toBFloat16AVX2(SB), NOSPLIT, $0-24
	MOVQ dst+0(FP), DI
	MOVQ src+8(FP), SI
	MOVQ rounds+16(FP), CX
	BROADCAST(0x400000, X5, Y5)
	BROADCAST(1, X6, Y6)
	BROADCAST(0x7fff, X7, Y7)

loop:
	VMOVDQU   (SI), Y0
	VMOVDQU   32(SI), Y1
	ROUND_BFLOAT16(Y0)
	ROUND_BFLOAT16(Y1)
	VPACKUSDW Y1, Y0, Y0
	VPERMQ    $0xd8, Y0, Y0 // packing interleaves the halves
	VMOVDQU   Y0, (DI)
	NEXT(32, 64)
	JNZ       loop
	VZEROUPPER
	RET

// func toFloat64AVX2(dst, src *byte, rounds int)
TEXT ·toFloat64AVX2(SB), NOSPLIT, $0-24
	MOVQ dst+0(FP), DI
	MOVQ src+8(FP), SI
	MOVQ rounds+16(FP), CX

loop:
	VCVTPS2PD (SI), Y0
	VCVTPS2PD 16(SI), Y1
	VCVTPS2PD 32(SI), Y2
	VCVTPS2PD 48(SI), Y3
	VMOVDQU   Y0, (DI)
	VMOVDQU   Y1, 32(DI)
	VMOVDQU   Y2, 64(DI)
	VMOVDQU   Y3, 96(DI)
	NEXT(128, 64)
	JNZ       loop
	VZEROUPPER
	RET
