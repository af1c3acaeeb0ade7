#include "textflag.h"
#include "go_asm.h"

// In every scan SI is the data, R8 the offset of the step, and Y0 and Y1 are its bytes.
// DX, Y2 and Y3 are scratch, X7 is all ones, and R10 is all ones if the step starts within quotes.

#define LOAD_STEP \
	VMOVDQU (SI)(R8*1), Y0; \
	VMOVDQU 32(SI)(R8*1), Y1

#define SPREAD(x, y) \
	VMOVD        AX, x; \
	VPBROADCASTB x, y

#define GATHER_BITS(found) \
	VPMOVMSKB Y2, found; \
	VPMOVMSKB Y3, DX;    \
	SHLQ      $32, DX;   \
	ORQ       DX, found

#define MATCHES(c, found) \
	VPCMPEQB c, Y0, Y2; \
	VPCMPEQB c, Y1, Y3; \
	GATHER_BITS(found)

// A carry-less product with all ones is the running parity of the quotes.
#define QUOTED(quotes, inside) \
	VMOVQ      quotes, X2;     \
	VPCLMULQDQ $0, X7, X2, X2; \
	VMOVQ      X2, inside;     \
	XORQ       R10, inside;    \
	MOVQ       inside, R10;    \
	SARQ       $63, R10

#define OFFSET(at) \
	TZCNTQ BX, DX; \
	ADDL   R8, DX; \
	MOVL   DX, at(DI); \
	BLSRQ  BX, BX

// Offsets are written four at a time whether or not BX has that many: a branch would cost more.
#define FOUR_OFFSETS \
	OFFSET(0);  \
	OFFSET(4);  \
	OFFSET(8);  \
	OFFSET(12); \
	ADDQ $16, DI

// Adds the newlines CX to the delimiters BX, counts them in R11, and sets R13 to the end of their offsets.
#define COUNT_SEPARATORS \
	VPOR    Y0, Y8, Y8; \
	VPOR    Y1, Y8, Y8; \
	ORQ     CX, BX;     \
	POPCNTQ CX, CX;     \
	ADDQ    CX, R11;    \
	POPCNTQ BX, CX;     \
	LEAQ    (DI)(CX*4), R13

#define START_SPLIT \
	MOVL     $0x22, AX;  \
	SPREAD(X4, Y4);      \
	VPCMPEQB X7, X7, X7; \
	VPXOR    Y8, Y8, Y8; \
	XORL     R10, R10;   \
	XORL     R11, R11

// Takes the bytes of offsets in DI, and the Split in AX.
#define END_SPLIT \
	SHRQ      $2, DI;                   \
	MOVQ      DI, Split_Separators(AX); \
	MOVQ      R11, Split_Newlines(AX);  \
	VPMOVMSKB Y8, DX;                   \
	MOVQ      DX, Split_NonASCII(AX);   \
	VZEROUPPER

// func surveyCSVAVX2(data *byte, from, to int, delimiter, newline byte, s *Survey)
TEXT ·surveyCSVAVX2(SB), NOSPLIT, $0-40
	MOVQ     data+0(FP), SI
	MOVQ     from+8(FP), R8
	MOVQ     s+32(FP), DI
	MOVL     $0x22, AX
	SPREAD(X4, Y4)
	MOVBLZX  delimiter+24(FP), AX
	SPREAD(X5, Y5)
	MOVBLZX  newline+25(FP), AX
	SPREAD(X6, Y6)
	MOVL     $0x0d, AX
	SPREAD(X9, Y9)
	VPCMPEQB X7, X7, X7
	XORL     R9, R9             // End
	XORL     R10, R10
	XORL     R11, R11           // Newlines
	MOVL     $1, R12            // a quote may open at the step's first byte
	XORL     R13, R13           // the step before ended in a closing quote

step:
	LOAD_STEP
	MATCHES(Y6, CX)
	POPCNTQ  CX, DX
	ADDQ     DX, R11
	MATCHES(Y4, AX)
	MATCHES(Y5, BX)
	ORQ      AX, BX
	ORQ      CX, BX                        // edges
	QUOTED(AX, R14)
	LEAQ     (R12)(BX*2), R12
	ANDNQ    AX, R12, R12
	ANDQ     R14, R12                      // opening quotes that follow no edge
	ANDNQ    AX, R14, AX                   // closing quotes
	LEAQ     (R13)(AX*2), R13
	ANDNQ    R13, BX, R13                  // bytes after them that are no edge
	MOVQ     CX, DX
	ANDQ     R14, DX
	ORQ      R12, DX
	ORQ      R13, DX
	JNZ      unusual

next:
	SHRQ    $63, AX
	MOVQ    AX, R13
	SHRQ    $63, BX
	MOVQ    BX, R12
	ANDNQ   CX, R14, CX
	MOVQ    CX, DX
	ORQ     $1, DX
	BSRQ    DX, DX
	LEAQ    1(R8)(DX*1), DX
	TESTQ   CX, CX
	CMOVQNE DX, R9
	ADDQ    $64, R8
	CMPQ    R8, to+16(FP)
	JLT     step
	MOVQ    R9, Survey_End(DI)
	MOVQ    R11, Survey_Newlines(DI)
	VZEROUPPER
	RET

unusual:
	MATCHES(Y9, R15)
	ANDNQ R13, R15, R13
	ORQ   R12, R13
	ORQ   R13, Survey_StrayQuotes(DI)
	MOVQ  CX, DX
	ANDQ  R14, DX
	ORQ   DX, Survey_QuotedNewlines(DI)
	JMP   next

// func splitCSVAVX2(data *byte, from, to int, delimiter, newline byte, out *uint32, s *Split)
TEXT ·splitCSVAVX2(SB), NOSPLIT, $0-48
	MOVQ    data+0(FP), SI
	MOVQ    from+8(FP), R8
	MOVQ    to+16(FP), R9
	MOVQ    out+32(FP), DI
	MOVBLZX delimiter+24(FP), AX
	SPREAD(X5, Y5)
	MOVBLZX newline+25(FP), AX
	SPREAD(X6, Y6)
	START_SPLIT

step:
	LOAD_STEP
	MATCHES(Y4, AX)
	MATCHES(Y5, BX)
	MATCHES(Y6, CX)
	QUOTED(AX, AX)
	ANDNQ BX, AX, BX
	ANDNQ CX, AX, CX
	COUNT_SEPARATORS
	FOUR_OFFSETS

more:
	FOUR_OFFSETS
	FOUR_OFFSETS
	OFFSET(0)
	OFFSET(4)
	LEAQ  8(DI), DI
	JNZ   more
	MOVQ  R13, DI
	ADDQ  $64, R8
	CMPQ  R8, R9
	JLT   step
	SUBQ  out+32(FP), DI
	MOVQ  s+40(FP), AX
	END_SPLIT
	RET

// func splitJSONAVX2(data *byte, from, to int, out *uint32, s *Split)
TEXT ·splitJSONAVX2(SB), NOSPLIT, $0-40
	MOVQ data+0(FP), SI
	MOVQ from+8(FP), R8
	MOVQ to+16(FP), R9
	MOVQ out+24(FP), DI
	MOVL $0x2c, AX
	SPREAD(X5, Y5)
	MOVL $0x0a, AX
	SPREAD(X6, Y6)
	MOVL $0x5c, AX
	SPREAD(X9, Y9)
	START_SPLIT
	XORL R12, R12                 // the step's first byte is escaped
	MOVQ $0xAAAAAAAAAAAAAAAA, R14

step:
	LOAD_STEP
	MATCHES(Y4, AX)
	VPCMPEQB  Y9, Y0, Y2
	VPCMPEQB  Y9, Y1, Y3
	VPOR      Y2, Y3, Y10
	VPMOVMSKB Y10, BX
	ORQ       R12, BX
	JNZ       backslashes

strings:
	MATCHES(Y5, BX)
	MATCHES(Y6, CX)
	QUOTED(AX, AX)
	ANDNQ BX, AX, BX
	COUNT_SEPARATORS

more:
	FOUR_OFFSETS
	OFFSET(0)
	LEAQ 4(DI), DI
	JNZ  more
	MOVQ R13, DI
	ADDQ $64, R8
	CMPQ R8, R9
	JLT  step
	SUBQ out+24(FP), DI
	MOVQ s+32(FP), AX
	END_SPLIT
	RET

backslashes:
	GATHER_BITS(BX)
	ANDNQ BX, R12, CX
	LEAQ  (CX)(CX*1), DX
	ORQ   R14, DX
	SUBQ  CX, DX
	XORQ  R14, DX        // runs
	ORQ   BX, R12
	XORQ  DX, R12        // escaped bytes
	ANDNQ AX, R12, AX
	ANDQ  DX, BX
	SHRQ  $63, BX
	MOVQ  BX, R12
	JMP   strings
