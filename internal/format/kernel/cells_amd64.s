#include "textflag.h"
#include "go_asm.h"
#include "cells_amd64.h"

// R11 is the slots, R12 their mask, and R13 the entries.
#define START_LOOKUP \
	START_CELLS;                  \
	MOVQ out+32(FP), DI;          \
	MOVQ k+40(FP), AX;            \
	MOVQ Keys_slots(AX), R11;     \
	MOVQ (Keys_slots+8)(AX), R12; \
	DECQ R12;                     \
	MOVQ Keys_entries(AX), R13

// Takes a hash in AX. Sets DX to the index in its slot, and BX to the offset of that entry.
#define READ_SLOT \
	ANDL    R12, AX;                      \
	MOVWLZX (R11)(AX*2), BX;              \
	LEAL    -(const_Negatives+1)(BX), DX; \
	SHLL    $5, BX

#define NEXT_SLOT \
	TESTL BX, BX; \
	JZ    missed; \
	INCL  AX;     \
	JMP   probe

// func lookupAVX2(data *byte, bounds *uint32, stride, n int, out *int32, k *Keys) int
TEXT ·lookupAVX2(SB), NOSPLIT, $0-56
	START_LOOKUP
	LEAQ tail<>(SB), R14
	PCALIGN $32

cell:
	MOVL         (R8), AX
	MOVL         4(R8), BX
	LEAL         33(AX), DX
	SUBL         BX, DX                // 32 less the length
	JCS          long
	VMOVDQU      1(SI)(AX*1), Y0
	VPOR         (R14)(DX*1), Y0, Y0
	VEXTRACTI128 $1, Y0, X1
	VAESENC      X1, X0, X2
	VAESENC      X0, X2, X2
	VAESENC      X0, X2, X2
	VMOVD        X2, AX

probe:
	READ_SLOT
	VPXOR   (R13)(BX*1), Y0, Y1
	VPTEST  Y1, Y1
	JNZ     differs
	MOVL    DX, (DI)(CX*4)
	NEXT_CELL(cell)

done:
	MOVQ CX, ret+48(FP)
	VZEROUPPER
	RET

differs:
	NEXT_SLOT

long:
	MOVQ $-1, AX

missed:
	MOVQ    k+40(FP), BX
	MOVQ    AX, Keys_free(BX)
	VMOVDQU Y0, Keys_missed(BX)
	JMP     done

// func lookupWordsAVX2(data *byte, bounds *uint32, stride, n int, out *int32, k *Keys) int
TEXT ·lookupWordsAVX2(SB), NOSPLIT, $0-56
	START_LOOKUP
	LEAQ tail<>+24(SB), R14
	PCALIGN $32

cell:
	MOVL    (R8), AX
	MOVL    4(R8), BX
	LEAL    9(AX), DX
	SUBL    BX, DX                     // 8 less the length
	JCS     done
	MOVQ    1(SI)(AX*1), R15
	ORQ     (R14)(DX*1), R15
	XORL    AX, AX
	CRC32Q  R15, AX

probe:
	READ_SLOT
	CMPQ    R15, (R13)(BX*1)
	JNE     differs
	MOVL    DX, (DI)(CX*4)
	NEXT_CELL(cell)

done:
	MOVQ CX, ret+48(FP)
	RET

differs:
	NEXT_SLOT

missed:
	MOVQ    k+40(FP), BX
	MOVQ    AX, Keys_free(BX)
	MOVQ    R15, Keys_missed(BX)
	MOVQ    $-1, (Keys_missed+8)(BX)
	MOVQ    $-1, (Keys_missed+16)(BX)
	MOVQ    $-1, (Keys_missed+24)(BX)
	JMP     done

// Y0 gathers how the cells differ from the key, and R13 whether a value starts badly.
// func valuesAfterAVX2(data *byte, bounds *uint32, stride, n int, key *[32]byte, length int, out *uint32) bool
TEXT ·valuesAfterAVX2(SB), NOSPLIT, $0-57
	START_CELLS
	MOVQ    key+32(FP), AX
	MOVQ    length+40(FP), R11
	MOVQ    out+48(FP), DI
	VMOVDQU (AX), Y1
	VPXOR   Y0, Y0, Y0
	LEAQ    1(SI)(R11*1), R12
	LEAQ    ·startsBadly(SB), R14
	XORL    R13, R13
	MOVB    $0, ret+56(FP)
	PCALIGN $32

cell:
	MOVL    (R8), AX
	VPXOR   1(SI)(AX*1), Y1, Y2
	VPOR    Y2, Y0, Y0
	MOVBLZX (R12)(AX*1), DX
	ORB     (R14)(DX*1), R13
	LEAL    1(AX)(R11*1), AX
	CMPL    AX, 4(R8)
	JCC     done
	MOVQ    (R8), BX
	ADDQ    R11, BX
	MOVQ    BX, (DI)(CX*8)
	NEXT_CELL(cell)
	TESTB   R13, R13
	JNZ     done
	LEAQ    tail<>+32(SB), AX
	SUBQ    R11, AX
	VMOVDQU (AX), Y2
	VPTEST  Y0, Y2              // carry: they differ only past the key
	SETCS   ret+56(FP)

done:
	VZEROUPPER
	RET
