#include "textflag.h"
#include "go_asm.h"

// SI points at a Mark, and R9 past the last. R8 is the offset of its step, DI points at the next
// offset to write, and R11 counts newlines. Offsets are written whether or not the mark has that
// many: a branch would cost more.

#define START_OFFSETS \
	MOVQ marks+0(FP), SI; \
	MOVQ n+8(FP), R9;     \
	MOVQ base+16(FP), R8; \
	MOVQ out+24(FP), DI;  \
	SHLQ $4, R9;          \
	ADDQ SI, R9;          \
	XORL R11, R11

#define NEXT_MARK \
	POPCNTQ Mark_Newlines(SI), DX; \
	ADDQ    DX, R11;               \
	ADDQ    $Mark__size, SI;       \
	CMPQ    SI, R9;                \
	JCS     mark;                  \
	SUBQ    out+24(FP), DI;        \
	SHRQ    $2, DI;                \
	MOVQ    DI, separators+32(FP); \
	MOVQ    R11, newlines+40(FP)

#define OFFSET(at) \
	TZCNTQ BX, DX;     \
	ADDL   R8, DX;     \
	MOVL   DX, at(DI); \
	BLSRQ  BX, BX

// func fewOffsetsAVX2(marks *Mark, n, base int, out *uint32) (separators, newlines int)
TEXT ·fewOffsetsAVX2(SB), NOSPLIT, $0-48
	START_OFFSETS
	PCALIGN $32

mark:
	MOVQ    Mark_Separators(SI), BX
	POPCNTQ BX, CX
	LEAQ    (DI)(CX*4), R13

more:
	OFFSET(0)
	OFFSET(4)
	OFFSET(8)
	OFFSET(12)
	LEAQ 16(DI), DI
	JNZ  more
	MOVQ R13, DI
	ADDQ $64, R8
	NEXT_MARK
	RET

// Writes eight offsets for a byte of the mark, and keeps as many as that has bits. Y0 is the offset of its first.
#define EIGHT_OFFSETS(at) \
	MOVBLZX   (Mark_Separators+at)(SI), DX; \
	VPMOVZXBD (R12)(DX*8), Y2;              \
	VPADDD    Y0, Y2, Y2;                   \
	VMOVDQU   Y2, (DI);                     \
	POPCNTL   DX, DX;                       \
	LEAQ      (DI)(DX*4), DI;               \
	VPADDD    Y1, Y0, Y0

// func manyOffsetsAVX2(marks *Mark, n, base int, out *uint32) (separators, newlines int)
TEXT ·manyOffsetsAVX2(SB), NOSPLIT, $0-48
	START_OFFSETS
	LEAQ         ·bitPlaces(SB), R12
	VMOVD        R8, X0
	VPBROADCASTD X0, Y0
	MOVL         $8, AX
	VMOVD        AX, X1
	VPBROADCASTD X1, Y1
	PCALIGN      $32

mark:
	EIGHT_OFFSETS(0)
	EIGHT_OFFSETS(1)
	EIGHT_OFFSETS(2)
	EIGHT_OFFSETS(3)
	EIGHT_OFFSETS(4)
	EIGHT_OFFSETS(5)
	EIGHT_OFFSETS(6)
	EIGHT_OFFSETS(7)
	NEXT_MARK
	VZEROUPPER
	RET
