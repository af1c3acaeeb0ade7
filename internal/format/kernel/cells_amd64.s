#include "textflag.h"
#include "go_asm.h"
#include "cells_amd64.h"

#define EACH_LANE(value, x, y) \
	MOVQ         $value, AX; \
	VMOVQ        AX, x;      \
	VPBROADCASTQ x, y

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

// Sets DX to the places in Y0 of quotes and, in JSON, of backslashes and control bytes.
#define SPECIAL_BYTES \
	VPCMPEQB  Y4, Y0, Y1; \
	VPCMPEQB  Y5, Y0, Y2; \
	VPMAXUB   Y6, Y0, Y3; \
	VPCMPEQB  Y0, Y3, Y3; \
	VPOR      Y2, Y1, Y1; \
	VPXOR     Y7, Y3, Y3; \
	VPOR      Y3, Y1, Y1; \
	VPMOVMSKB Y1, DX

// func copyTextAVX2(data *byte, bounds *uint32, stride, n int, offsets *int32, text *byte, room int, escapes *[256]byte) int
TEXT ·copyTextAVX2(SB), NOSPLIT, $0-72
	START_CELLS
	MOVQ     offsets+32(FP), R11
	MOVQ     text+40(FP), DI
	MOVL     (R11), R12                   // bytes of text
	EACH_LANE(0x2222222222222222, X4, Y4)
	VMOVDQA  Y4, Y5
	VPXOR    Y6, Y6, Y6                   // the least byte that is not special
	VPCMPEQB Y7, Y7, Y7
	XORL     R14, R14                     // 1 if cells must be quoted
	CMPQ     escapes+56(FP), $0
	JEQ      cell
	EACH_LANE(0x5c5c5c5c5c5c5c5c, X5, Y5)
	EACH_LANE(0x2020202020202020, X6, Y6)
	INCL     R14

cell:
	MOVL  (R8), AX
	MOVL  4(R8), BX
	INCQ  AX
	SUBQ  AX, BX                // AX is the offset of the BX bytes left
	JZ    done
	LEAQ  (R12)(BX*1), DX
	CMPQ  DX, room+48(FP)
	JGT   done
	XORL  R13, R13
	CMPB  (SI)(AX*1), $0x22
	SETEQ R13                   // quoted
	LEAQ  (AX)(BX*1), R15
	XORL  DX, DX
	CMPB  -1(SI)(R15*1), $0x22
	SETEQ DX
	CMPL  DX, R13
	JNE   done
	CMPL  R13, R14
	JLT   done
	ADDQ  R13, AX
	SUBQ  R13, BX
	SUBQ  R13, BX
	JMI   done

piece:
	VMOVDQU (SI)(AX*1), Y0
	VMOVDQU Y0, (DI)(R12*1)
	SPECIAL_BYTES
	MOVL    DX, R15
	VMOVDQU 32(SI)(AX*1), Y0
	VMOVDQU Y0, 32(DI)(R12*1)
	SPECIAL_BYTES
	SHLQ    $32, DX
	ORQ     R15, DX
	TZCNTQ  DX, DX
	CMPQ    DX, BX
	JLT     stopped
	ADDQ    BX, R12
	MOVL    R12, 4(R11)(CX*4)
	NEXT_CELL(cell)

done:
	MOVQ CX, ret+64(FP)
	VZEROUPPER
	RET

stopped:
	CMPQ    DX, $64
	JEQ     whole
	ADDQ    DX, R12
	LEAQ    2(AX)(DX*1), AX
	SUBQ    DX, BX
	SUBQ    $2, BX
	JMI     done
	TESTL   R13, R13
	JZ      done
	MOVBLZX -1(SI)(AX*1), DX
	TESTL   R14, R14
	JNZ     backslash
	CMPL    DX, $0x22
	JNE     done
	INCQ    R12
	JMP     piece

backslash:
	CMPB    -2(SI)(AX*1), $0x5c
	JNE     done
	MOVQ    escapes+56(FP), R15
	MOVBLZX (R15)(DX*1), DX
	TESTL   DX, DX
	JZ      done
	MOVB    DX, (DI)(R12*1)
	INCQ    R12
	JMP     piece

whole:
	ADDQ $64, AX
	ADDQ $64, R12
	SUBQ $64, BX
	JMP  piece
