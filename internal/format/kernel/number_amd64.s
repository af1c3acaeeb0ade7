#include "textflag.h"
#include "go_asm.h"
#include "cells_amd64.h"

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

LANES(tenThousands, 0x0001271000012710)
LANES(twoTo84, 0x4530000000000000)
LANES(fifteenDigits, 1000000000000000)
LANES(seventeenDigits, 100000000000000000)
LANES(exponentBits, 0x7ff0000000000000)
LANES(halfUnit, 0x0350000000000000)
LANES(doubt, 0x3eb0c6f7a0b5ed8d)
LANES(half, 0x3fe0000000000000)
LANES(ten, 0x4024000000000000)

// func longDoublesAVX2(data *byte, bounds *uint32, stride, n int, out *uint64, mark byte, work *numerals)
TEXT ·longDoublesAVX2(SB), NOSPLIT, $0-56
	START_CELLS
	MOVQ         work+48(FP), DI
	MOVBLZX      mark+40(FP), AX
	VMOVD        AX, X12
	VPBROADCASTB X12, Y12
	LEAQ         tail<>(SB), R14

	// First each cell becomes its digits, its last digit, and the power of ten with its sign.
cell:
	MOVL    (R8), AX
	MOVL    4(R8), BX
	XORL    R11, R11
	CMPB    1(SI)(AX*1), $0x2d
	SETEQ   R11                        // negative
	LEAQ    1(AX)(R11*1), AX
	MOVQ    BX, R12
	SUBQ    AX, R12                    // the length without the sign
	LEAQ    -1(R12), DX
	CMPQ    DX, $const_MaxDigits
	JHI     skip
	VMOVDQU -32(SI)(BX*1), Y0
	VPCMPEQB Y12, Y0, Y1
	VPMOVMSKB Y1, DX
	MOVL    R12, R13
	NEGL    R13
	SHRXL   R13, DX, DX
	BTSL    R12, DX
	TZCNTL  DX, DX                     // the digits before the mark
	JZ      skip
	CMPB    (SI)(AX*1), $0x30
	SETEQ   AX
	CMPL    DX, $1
	SETHI   R13
	TESTB   AX, R13
	JNZ     skip
	MOVL    R12, R13
	SUBL    DX, R13
	DECL    R13                        // the scale, or -1
	JZ      skip
	MOVL    $0, AX
	MOVL    R13, R15
	CMOVLMI R12, R15                   // the bytes that stay where they are
	CMOVLMI AX, R13
	ADDL    R13, DX
	CMPL    DX, $const_MaxDigits
	JHI     skip

	VMOVDQU    -33(SI)(BX*1), Y1
	VMOVDQU    (R14)(R15*1), Y2
	VPBLENDVB  Y2, Y0, Y1, Y0
	VPXOR      zeroDigits<>(SB), Y0, Y0
	VPAND      (R14)(DX*1), Y0, Y0
	VPSUBUSB   nines<>(SB), Y0, Y1
	VPTEST     Y1, Y1
	JNZ        skip
	VPMADDUBSW tens<>(SB), Y0, Y0
	VPMADDWD   hundreds<>(SB), Y0, Y0
	VEXTRACTI128 $1, Y0, X1
	VPACKUSDW  X1, X0, X0
	VPMADDWD   tenThousands<>(SB), X0, X0
	VPEXTRD    $1, X0, AX
	VPEXTRQ    $1, X0, DX
	IMUL3Q     $100000000, AX, AX
	MOVL       DX, R15
	ADDQ       R15, AX
	IMUL3Q     $100000000, AX, AX
	SHRQ       $32, DX
	ADDQ       DX, AX
	MOVQ       AX, numerals_Digits(DI)(CX*8)
	LEAQ       ·floatPow10(SB), AX
	SHLQ       $63, R11
	ORQ        (AX)(R13*8), R11
	MOVQ       R11, numerals_Power(DI)(CX*8)
	MOVBLZX    -1(SI)(BX*1), AX
	SUBL       $0x30, AX
	MOVQ       AX, numerals_Last(DI)(CX*8)

next:
	NEXT_CELL(cell)

	// Then four at a time are rounded, step for step as in Numeral.Double.
	MOVQ    out+32(FP), SI
	XORL    CX, CX
	VMOVDQU signBit<>(SB), Y13
	VMOVDQU doubt<>(SB), Y14

four:
	VMOVDQU  numerals_Digits(DI)(CX*8), Y0
	VMOVDQU  numerals_Power(DI)(CX*8), Y11
	VPANDN   Y11, Y13, Y1                  // power
	VPSRLQ   $32, Y0, Y2
	VPOR     twoTo84<>(SB), Y2, Y2
	VSUBPD   twoTo84<>(SB), Y2, Y2
	VPBLENDD $0xaa, twoTo52<>(SB), Y0, Y3
	VSUBPD   twoTo52<>(SB), Y3, Y3
	VADDPD   Y3, Y2, Y4                    // rough
	VSUBPD   Y4, Y2, Y2
	VADDPD   Y3, Y2, Y3                    // lost
	VDIVPD   Y1, Y4, Y5                    // the result, if there are 15 digits or fewer

	VMOVAPD     Y4, Y6
	VFMSUB231PD Y1, Y5, Y6
	VSUBPD      Y3, Y6, Y6
	VDIVPD      Y1, Y6, Y6
	VSUBPD      Y6, Y5, Y6                 // v
	VFMSUB231PD Y1, Y6, Y4
	VSUBPD      Y3, Y4, Y4                 // excess
	VPAND       exponentBits<>(SB), Y6, Y2
	VPCMPEQQ    Y2, Y6, Y10                // a power of two
	VPSUBQ      halfUnit<>(SB), Y2, Y2
	VMULPD      Y1, Y2, Y2                 // reach

	VMOVDQU numerals_Last(DI)(CX*8), Y3
	VPOR    twoTo52<>(SB), Y3, Y3
	VSUBPD  twoTo52<>(SB), Y3, Y3
	VADDPD  Y4, Y3, Y3                     // above
	VMOVDQU ten<>(SB), Y7
	VSUBPD  Y3, Y7, Y7
	VMINPD  Y7, Y3, Y3
	VADDPD  Y14, Y2, Y7
	VCMPPD  $1, Y3, Y7, Y7
	VMINPD  half<>(SB), Y2, Y2
	VSUBPD  Y14, Y2, Y2
	VPANDN  Y4, Y13, Y4
	VCMPPD  $1, Y2, Y4, Y4
	VPAND   Y4, Y7, Y7
	VPANDN  Y7, Y10, Y7                    // sure

	VMOVDQU   fifteenDigits<>(SB), Y2
	VPCMPGTQ  Y0, Y2, Y2
	VBLENDVPD Y2, Y5, Y6, Y6
	VPOR      Y2, Y7, Y7
	VMOVDQU   seventeenDigits<>(SB), Y2
	VPCMPGTQ  Y0, Y2, Y2
	VPAND     Y2, Y7, Y7
	VPANDN    Y7, Y0, Y7                   // only the top bit counts from here on
	VPAND     Y13, Y11, Y11
	VPOR      Y11, Y6, Y6
	VMOVDQU   (SI)(CX*8), Y0
	VBLENDVPD Y7, Y6, Y0, Y0
	VMOVDQU   Y0, (SI)(CX*8)
	ADDQ      $4, CX
	CMPQ      CX, R10
	JLT       four
	VZEROUPPER
	RET

skip:
	MOVQ $-1, numerals_Digits(DI)(CX*8)
	JMP  next
