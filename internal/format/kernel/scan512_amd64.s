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

// func markCSVAVX512(data *byte, from, to int, delimiter, newline byte, marks *Mark, s *Survey)
TEXT ·markCSVAVX512(SB), NOSPLIT, $0-48
#include "markcsv_amd64.h"

// func markJSONAVX512(data *byte, from, to int, marks *Mark) (nonASCII uint64)
TEXT ·markJSONAVX512(SB), NOSPLIT, $0-40
#include "markjson_amd64.h"
