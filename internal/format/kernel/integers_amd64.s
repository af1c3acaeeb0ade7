#include "textflag.h"
#include "go_asm.h"

// The ranges take a multiple of 16 numbers, and leave four candidates for the least and four for
// the greatest in lanes. Y7 holds the magnitude.

#define SORTABLE32(at, y) \
	VMOVDQU at(SI), y;  \
	VPSRAD  $31, y, Y6; \
	VPAND   Y7, Y6, Y6; \
	VPXOR   Y6, y, y

// func range32AVX2(numbers *int32, n int, magnitude int32, lanes *[8]int32)
TEXT ·range32AVX2(SB), NOSPLIT, $0-32
	MOVQ         numbers+0(FP), SI
	MOVQ         n+8(FP), CX
	MOVL         magnitude+16(FP), AX
	MOVQ         lanes+24(FP), DI
	VMOVD        AX, X7
	VPBROADCASTD X7, Y7
	SORTABLE32(0, Y0)
	VMOVDQA      Y0, Y1

more:
	SORTABLE32(0, Y2)
	SORTABLE32(32, Y3)
	VPMINSD      Y2, Y3, Y4
	VPMAXSD      Y2, Y3, Y5
	VPMINSD      Y4, Y0, Y0
	VPMAXSD      Y5, Y1, Y1
	ADDQ         $64, SI
	SUBQ         $16, CX
	JNZ          more
	VEXTRACTI128 $1, Y0, X2
	VEXTRACTI128 $1, Y1, X3
	VPMINSD      X2, X0, X0
	VPMAXSD      X3, X1, X1
	VMOVDQU      X0, (DI)
	VMOVDQU      X1, 16(DI)
	VZEROUPPER
	RET

#define SORTABLE64(at, y) \
	VMOVDQU  at(SI), y; \
	VPCMPGTQ y, Y8, Y6; \
	VPAND    Y7, Y6, Y6; \
	VPXOR    Y6, y, y

#define KEEP_LESSER(from, kept) \
	VPCMPGTQ  from, kept, Y6; \
	VBLENDVPD Y6, from, kept, kept

#define KEEP_GREATER(from, kept) \
	VPCMPGTQ  kept, from, Y6; \
	VBLENDVPD Y6, from, kept, kept

// func range64AVX2(numbers *int64, n int, magnitude int64, lanes *[8]int64)
TEXT ·range64AVX2(SB), NOSPLIT, $0-32
	MOVQ         numbers+0(FP), SI
	MOVQ         n+8(FP), CX
	MOVQ         lanes+24(FP), DI
	VPBROADCASTQ magnitude+16(FP), Y7
	VPXOR        Y8, Y8, Y8
	SORTABLE64(0, Y0)
	VMOVDQA      Y0, Y1

more:
	SORTABLE64(0, Y2)
	SORTABLE64(32, Y3)
	VPCMPGTQ  Y2, Y3, Y6
	VBLENDVPD Y6, Y2, Y3, Y4
	VBLENDVPD Y6, Y3, Y2, Y5
	KEEP_LESSER(Y4, Y0)
	KEEP_GREATER(Y5, Y1)
	ADDQ      $64, SI
	SUBQ      $8, CX
	JNZ       more
	VMOVDQU   Y0, (DI)
	VMOVDQU   Y1, 32(DI)
	VZEROUPPER
	RET

// It takes a multiple of 8 indices, and is false if one is out of range or gives a negative number.
// func translateAVX2(table *[16]int32, entries int, indices *int32, n int, out *int32) bool
TEXT ·translateAVX2(SB), NOSPLIT, $0-41
	MOVQ         table+0(FP), AX
	MOVQ         entries+8(FP), BX
	MOVQ         indices+16(FP), SI
	MOVQ         n+24(FP), R10
	MOVQ         out+32(FP), DI
	VMOVDQU      (AX), Y4
	VMOVDQU      32(AX), Y5
	DECL         BX
	VMOVD        BX, X6
	VPBROADCASTD X6, Y6
	VPXOR        Y7, Y7, Y7          // signs
	XORL         CX, CX

more:
	VMOVDQU   (SI)(CX*4), Y0
	VPERMD    Y4, Y0, Y1
	VPERMD    Y5, Y0, Y2
	VPSLLD    $28, Y0, Y3
	VBLENDVPS Y3, Y2, Y1, Y1
	VMOVDQU   Y1, (DI)(CX*4)
	VPSUBD    Y0, Y6, Y2
	VPOR      Y0, Y1, Y1
	VPOR      Y2, Y1, Y1
	VPOR      Y1, Y7, Y7
	ADDQ      $8, CX
	CMPQ      CX, R10
	JLT       more
	VMOVMSKPS Y7, AX
	TESTL     AX, AX
	SETEQ     ret+40(FP)
	VZEROUPPER
	RET

#define LOWER_EIGHT(at, y) \
	VMOVDQU at(DI), y; \
	VPSUBD  Y6, y, y;  \
	VMOVDQU y, at(DI)

// Leaves in every lane of x what op makes of all lanes of y.
#define FOLD(op, y, x) \
	VEXTRACTI128 $1, y, X1;    \
	op           X1, x, x;     \
	VPSHUFD      $0x4e, x, X1; \
	op           X1, x, x;     \
	VPSHUFD      $0xb1, x, X1; \
	op           X1, x, x

// func narrowStepsAVX2(numbers *[129]int64, s *NarrowSteps) bool
TEXT ·narrowStepsAVX2(SB), NOSPLIT, $0-17
	MOVQ     numbers+0(FP), SI
	MOVQ     s+8(FP), BX
	VPCMPEQD Y6, Y6, Y6
	VPSRLD   $1, Y6, Y6            // the least step
	VPXOR    Y7, Y7, Y7            // upper halves that are more than a sign
	XORL     CX, CX

eight:
	VMOVDQU 8(SI)(CX*8), Y0
	VMOVDQU 40(SI)(CX*8), Y1
	VPSUBQ  (SI)(CX*8), Y0, Y0
	VPSUBQ  32(SI)(CX*8), Y1, Y1
	VSHUFPS $0x88, Y1, Y0, Y2
	VSHUFPS $0xdd, Y1, Y0, Y3
	VPSRAD  $31, Y2, Y4
	VPXOR   Y4, Y3, Y3
	VPOR    Y3, Y7, Y7
	VPMINSD Y2, Y6, Y6
	VPERMQ  $0xd8, Y2, Y2
	VMOVDQU Y2, NarrowSteps_Steps(BX)(CX*4)
	ADDQ    $8, CX
	CMPQ    CX, $const_BlockSteps
	JLT     eight
	FOLD(VPMINSD, Y6, X6)
	VMOVD        X6, NarrowSteps_Least(BX)
	VPBROADCASTD X6, Y6
	LEAQ         NarrowSteps_Steps(BX), DI
	XORL         CX, CX

quarter:
	LOWER_EIGHT(0, Y0)
	LOWER_EIGHT(32, Y1)
	LOWER_EIGHT(64, Y2)
	LOWER_EIGHT(96, Y3)
	VPOR   Y1, Y0, Y0
	VPOR   Y3, Y2, Y2
	VPOR   Y2, Y0, Y0
	FOLD(VPOR, Y0, X0)
	VMOVD  X0, NarrowSteps_Bits(BX)(CX*4)
	ADDQ   $(4*const_QuarterSteps), DI
	INCQ   CX
	CMPQ   CX, $4
	JLT    quarter
	VPTEST Y7, Y7
	SETEQ  ret+16(FP)
	VZEROUPPER
	RET
