#include "textflag.h"
#include "go_asm.h"
#include "scan_amd64.h"

// The scans with AVX-512. Z0 holds the step's bytes, and Z8 all bytes so far, or-ed.

#define QUOTE Z4
#define DELIMITER Z5
#define NEWLINE Z6
#define OTHER Z9

#define LOAD_STEP VMOVDQU64 (SI)(R8*1), Z0

#define SPREAD(z) VPBROADCASTB AX, z

#define MATCHES(c, found) \
	VPCMPEQB c, Z0, K1; \
	KMOVQ    K1, found

#define GATHER_HIGH_BITS VPORQ Z0, Z8, Z8

#define HIGH_BITS(found) \
	VPMOVB2M Z8, K1; \
	KMOVQ    K1, found

// The places of the separators are packed together, and widened sixteen at a time.
#define START_MANY
#define MANY_OFFSETS \
	KMOVQ         BX, K1;            \
	VMOVDQU64     places<>(SB), Z2;  \
	VPCOMPRESSB   Z2, K1, Z2;        \
	VPBROADCASTD  R8, Z1;            \
more:                                \
	VPMOVZXBD     X2, Z3;            \
	VPADDD        Z1, Z3, Z3;        \
	VMOVDQU32     Z3, (DI);          \
	VALIGND       $4, Z2, Z2, Z2;    \
	ADDQ          $64, DI;           \
	CMPQ          DI, R13;           \
	JCS           more

#define FEW_OFFSETS MANY_OFFSETS

DATA places<>+0(SB)/8, $0x0706050403020100
DATA places<>+8(SB)/8, $0x0f0e0d0c0b0a0908
DATA places<>+16(SB)/8, $0x1716151413121110
DATA places<>+24(SB)/8, $0x1f1e1d1c1b1a1918
DATA places<>+32(SB)/8, $0x2726252423222120
DATA places<>+40(SB)/8, $0x2f2e2d2c2b2a2928
DATA places<>+48(SB)/8, $0x3736353433323130
DATA places<>+56(SB)/8, $0x3f3e3d3c3b3a3938
GLOBL places<>(SB), RODATA|NOPTR, $64

// func surveyCSVAVX512(data *byte, from, to int, delimiter, newline byte, s *Survey)
TEXT ·surveyCSVAVX512(SB), NOSPLIT, $0-40
#include "survey_amd64.h"

// func splitCSVAVX512(data *byte, from, to int, delimiter, newline byte, out *uint32, s *Split)
TEXT ·splitCSVAVX512(SB), NOSPLIT, $0-48
#include "splitcsv_amd64.h"

// func splitJSONAVX512(data *byte, from, to int, out *uint32, s *Split)
TEXT ·splitJSONAVX512(SB), NOSPLIT, $0-40
#include "splitjson_amd64.h"
