#include "textflag.h"
#include "go_asm.h"

// In every loop SI is the data, R8 points at the bounds of a cell, R9 is the distance in bytes
// to those of the next, CX counts the cells done, and R10 is their number.

#define START_CELLS \
	MOVQ data+0(FP), SI;    \
	MOVQ bounds+8(FP), R8;  \
	MOVQ stride+16(FP), R9; \
	MOVQ n+24(FP), R10;     \
	SHLQ $2, R9;            \
	XORL CX, CX

#define NEXT_CELL(label) \
	ADDQ R9, R8;  \
	INCQ CX;      \
	CMPQ CX, R10; \
	JLT  label

#define EACH_LANE(value, x, y) \
	MOVQ         $value, AX; \
	VMOVQ        AX, x;      \
	VPBROADCASTQ x, y

// The 32 bytes at tail<>+32-n are n zeros and then all ones.
DATA tail<>+32(SB)/8, $-1
DATA tail<>+40(SB)/8, $-1
DATA tail<>+48(SB)/8, $-1
DATA tail<>+56(SB)/8, $-1
GLOBL tail<>(SB), RODATA|NOPTR, $64

// func lookupAVX2(data *byte, bounds *uint32, stride, n int, out *int32, k *Keys) int
TEXT ·lookupAVX2(SB), NOSPLIT, $0-56
	START_CELLS
	MOVQ out+32(FP), DI
	MOVQ k+40(FP), AX
	MOVQ Keys_slots(AX), R11
	MOVQ (Keys_slots+8)(AX), R12
	DECQ R12
	MOVQ Keys_entries(AX), R13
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
	ANDL    R12, AX
	MOVWLZX (R11)(AX*2), BX
	LEAL    -(const_Negatives+1)(BX), DX
	SHLL    $5, BX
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
	TESTL BX, BX
	JZ    missed
	INCL  AX
	JMP   probe

long:
	MOVQ $-1, AX

missed:
	MOVQ    k+40(FP), BX
	MOVQ    AX, Keys_free(BX)
	VMOVDQU Y0, Keys_missed(BX)
	JMP     done

// func valuesAfterAVX2(data *byte, bounds *uint32, stride, n int, key *[32]byte, length int, out *uint32) bool
TEXT ·valuesAfterAVX2(SB), NOSPLIT, $0-57
	START_CELLS
	MOVQ    key+32(FP), AX
	MOVQ    length+40(FP), R11
	MOVQ    out+48(FP), DI
	VMOVDQU (AX), Y1
	LEAQ    tail<>+32(SB), AX
	SUBQ    R11, AX
	VMOVDQU (AX), Y2
	MOVB    $0, ret+56(FP)
	PCALIGN $32

cell:
	MOVL    (R8), AX
	MOVL    4(R8), BX
	VPXOR   1(SI)(AX*1), Y1, Y0
	VPTEST  Y0, Y2              // carry: they differ only past the key
	JCC     done
	ADDL    R11, AX
	LEAL    1(AX), DX
	CMPL    DX, BX
	JCC     done
	MOVBLZX (SI)(DX*1), DX
	CMPL    DX, $0x20
	JLS     done
	ORL     $0x20, DX
	CMPL    DX, $0x7b
	JEQ     done
	MOVL    AX, (DI)(CX*8)
	MOVL    BX, 4(DI)(CX*8)
	NEXT_CELL(cell)
	MOVB    $1, ret+56(FP)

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

// The upper halves of the doubles 1 to 1e7, whose lower halves are zero.
DATA powers<>+0(SB)/8, $0x402400003ff00000
DATA powers<>+8(SB)/8, $0x408f400040590000
DATA powers<>+16(SB)/8, $0x40f86a0040c38800
DATA powers<>+24(SB)/8, $0x416312d0412e8480
GLOBL powers<>(SB), RODATA|NOPTR, $32

#define LANES(name, value) \
	DATA name<>+0(SB)/8, $value;  \
	DATA name<>+8(SB)/8, $value;  \
	DATA name<>+16(SB)/8, $value; \
	DATA name<>+24(SB)/8, $value; \
	GLOBL name<>(SB), RODATA|NOPTR, $32

LANES(nine, 9)
LANES(lowByte, 0xff)
LANES(minus, 0x2d)
LANES(zeroDigits, 0x3030303030303030)
LANES(nines, 0x0909090909090909)
LANES(oneEach, 0x0101010101010101)
LANES(tens, 0x010a010a010a010a)
LANES(hundreds, 0x0001006400010064)
LANES(tenThousand, 10000)
LANES(twoTo52, 0x4330000000000000)
LANES(signBit, 0x8000000000000000)

// Loads the bounds of two cells, and the eight bytes that end each.
#define TWO_CELLS(bounds, bytes) \
	MOVL    4(R8), AX;                       \
	MOVL    4(R8)(R9*1), BX;                 \
	VMOVQ   (R8), bounds;                    \
	VPINSRQ $1, (R8)(R9*1), bounds, bounds;  \
	VMOVQ   -8(SI)(AX*1), bytes;             \
	VPINSRQ $1, -8(SI)(BX*1), bytes, bytes;  \
	LEAQ    (R8)(R9*2), R8

// func shortNumbersAVX2(data *byte, bounds *uint32, stride, n int, out *uint64, mark byte) bool
TEXT ·shortNumbersAVX2(SB), NOSPLIT, $0-49
	START_CELLS
	MOVQ         out+32(FP), DI
	MOVBLZX      mark+40(FP), R11
	MOVL         R11, AX
	XORL         $0x30, AX
	VMOVD        AX, X12
	VPBROADCASTB X12, Y12
	VPXOR        Y13, Y13, Y13
	VPCMPEQB     Y14, Y14, Y14
	VPCMPEQB     Y11, Y11, Y11    // lanes in which no cell was skipped

four:
	TWO_CELLS(X1, X0)
	TWO_CELLS(X3, X2)
	VINSERTI128 $1, X2, Y0, Y0
	VINSERTI128 $1, X3, Y1, Y1

	// Y1 becomes the bits before the first digit, Y8 the sign, Y9 non-zero for a cell to skip.
	VPSRLQ   $32, Y1, Y2
	VPSUBD   Y2, Y1, Y1
	VPADDD   nine<>(SB), Y1, Y1
	VPBLENDD $0xaa, Y13, Y1, Y1
	VPSLLQ   $3, Y1, Y1
	VPSRLVQ  Y1, Y0, Y2
	VPAND    lowByte<>(SB), Y2, Y2
	VPCMPEQQ minus<>(SB), Y2, Y8
	VPSRLQ   $63, Y8, Y2
	VPSLLQ   $3, Y2, Y2
	VPADDQ   Y2, Y1, Y1
	VPSRLQ   $6, Y1, Y9
	VPSLLVQ  Y1, Y14, Y3            // the bytes of the digits
	VPXOR    zeroDigits<>(SB), Y0, Y0
	VPAND    Y3, Y0, Y0

	// A zero may lead only if no digit follows it.
	VPSLLQ   $8, Y3, Y4
	VPXOR    Y3, Y4, Y4             // the first byte
	VPCMPEQB Y13, Y0, Y5
	VPAND    Y4, Y5, Y5
	VPSLLQ   $8, Y5, Y5
	TESTL    R11, R11
	JZ       digits

	// The mark may be neither first nor last. The digits before it move up over it.
	VPCMPEQB Y12, Y0, Y6
	VPANDN   Y5, Y6, Y5
	VPAND    Y6, Y4, Y4
	VPOR     Y4, Y5, Y5
	VPSRLQ   $56, Y6, Y4
	VPOR     Y4, Y5, Y5
	VPADDQ   Y14, Y6, Y4
	VPANDN   Y4, Y6, Y4             // the bytes before the first mark; all if there is none
	VPSLLQ   $8, Y4, Y7
	VPOR     lowByte<>(SB), Y7, Y7  // and the mark itself
	VPANDN   oneEach<>(SB), Y7, Y10
	VPSADBW  Y13, Y10, Y10          // the scale
	VPCMPEQQ Y13, Y6, Y6
	VPANDN   Y7, Y6, Y7
	VPSLLQ   $8, Y0, Y4
	VPBLENDVB Y7, Y4, Y0, Y0

digits:
	VPOR       Y5, Y9, Y9
	VPSUBUSB   nines<>(SB), Y0, Y2
	VPOR       Y2, Y9, Y9
	VPMADDUBSW tens<>(SB), Y0, Y0
	VPMADDWD   hundreds<>(SB), Y0, Y0
	VPMULUDQ   tenThousand<>(SB), Y0, Y2
	VPSRLQ     $32, Y0, Y0
	VPADDQ     Y2, Y0, Y0
	TESTL      R11, R11
	JZ         integers

	// The digits and the power of ten are exact, so their quotient is the nearest double.
	VPOR   twoTo52<>(SB), Y0, Y0
	VSUBPD twoTo52<>(SB), Y0, Y0
	VPERMD powers<>(SB), Y10, Y2
	VPSLLQ $32, Y2, Y2
	VDIVPD Y2, Y0, Y0
	VPAND  signBit<>(SB), Y8, Y8
	VPOR   Y8, Y0, Y0
	JMP    store

integers:
	VPXOR  Y8, Y0, Y0
	VPSUBQ Y8, Y0, Y0

store:
	VPCMPEQQ Y13, Y9, Y9
	VPAND    Y9, Y11, Y11
	VPAND    Y9, Y0, Y0
	VPANDN   signBit<>(SB), Y9, Y9
	VPOR     Y9, Y0, Y0
	VMOVDQU  Y0, (DI)(CX*8)
	ADDQ     $4, CX
	CMPQ     CX, R10
	JLT      four
	VPTEST   Y14, Y11
	SETCC    ret+48(FP)
	VZEROUPPER
	RET
