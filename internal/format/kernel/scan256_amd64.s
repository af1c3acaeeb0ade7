#include "textflag.h"
#include "go_asm.h"
#include "scan_amd64.h"

// The scans with AVX2. Y0 and Y1 hold the step's bytes, and Y8 all bytes so far, or-ed.

#define QUOTE Y4
#define DELIMITER Y5
#define NEWLINE Y6
#define OTHER Y9

#define LOAD_STEP \
	VMOVDQU (SI)(R8*1), Y0; \
	VMOVDQU 32(SI)(R8*1), Y1

#define SPREAD(y) \
	VMOVD        AX, X2; \
	VPBROADCASTB X2, y

#define GATHER_BITS(found) \
	VPMOVMSKB Y2, found; \
	VPMOVMSKB Y3, DX;    \
	SHLQ      $32, DX;   \
	ORQ       DX, found

#define MATCHES(c, found) \
	VPCMPEQB c, Y0, Y2; \
	VPCMPEQB c, Y1, Y3; \
	GATHER_BITS(found)

#define GATHER_HIGH_BITS \
	VPOR Y0, Y8, Y8; \
	VPOR Y1, Y8, Y8

#define HIGH_BITS(found) VPMOVMSKB Y8, found

// func markCSVAVX2(data *byte, from, to int, delimiter, newline byte, marks *Mark, s *Survey)
TEXT ·markCSVAVX2(SB), NOSPLIT, $0-48
#include "markcsv_amd64.h"

// func markJSONAVX2(data *byte, from, to int, marks *Mark) (nonASCII uint64)
TEXT ·markJSONAVX2(SB), NOSPLIT, $0-40
#include "markjson_amd64.h"

// func markStringEndsAVX2(data *byte, from, to int, out *byte)
TEXT ·markStringEndsAVX2(SB), NOSPLIT, $0-32
	MOVQ  data+0(FP), SI
	MOVQ  from+8(FP), R8
	MOVQ  to+16(FP), R9
	MOVQ  out+24(FP), DI
	MOVL  $0x22, AX
	SPREAD(QUOTE)
	MOVL  $0x5c, AX
	SPREAD(OTHER)
	MOVL  $0x1f, AX
	SPREAD(Y5)

half:
	VMOVDQU   (SI)(R8*1), Y0
	VPCMPEQB  QUOTE, Y0, Y1
	VPCMPEQB  OTHER, Y0, Y2
	VPMAXUB   Y5, Y0, Y3
	VPCMPEQB  Y5, Y3, Y3
	VPOR      Y2, Y1, Y1
	VPOR      Y3, Y1, Y1
	VPMOVMSKB Y1, AX
	MOVL      AX, (DI)
	ADDQ      $4, DI
	ADDQ      $32, R8
	CMPQ      R8, R9
	JLT       half
	VZEROUPPER
	RET
