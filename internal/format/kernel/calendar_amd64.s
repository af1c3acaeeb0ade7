#include "textflag.h"
#include "go_asm.h"
#include "cells_amd64.h"

// These weigh the 16 bytes around a date, then the words that gives, and then year, month and day.
DATA digitWeights<>+0(SB)/8, $0x010a010a00000000
DATA digitWeights<>+8(SB)/8, $0x0000010a00010a00
GLOBL digitWeights<>(SB), RODATA|NOPTR, $16
DATA pairWeights<>+0(SB)/8, $(1<<48|100<<32)
DATA pairWeights<>+8(SB)/8, $(1<<32|const_monthPlaces<<16|const_monthPlaces)
GLOBL pairWeights<>(SB), RODATA|NOPTR, $16
DATA partWeights<>+0(SB)/8, $(1<<48|1<<32|const_yearPlaces<<16)
GLOBL partWeights<>(SB), RODATA|NOPTR, $8

// Sets start to the offset before the next cell. R12 is the distance between a date's bounds.
#define NEXT_DATE(start) \
	MOVL (R8), start;         \
	LEAL (R12)(start*1), R15; \
	CMPL R15, 4(R8);          \
	JNE  done;                \
	ADDQ R9, R8

// Takes two cells to their years, months and days, and sets faults where a byte is out of its range.
#define READ_DATES(cells, faults) \
	VPXOR      Y8, cells, cells;  \
	VPSUBUSB   Y9, cells, faults; \
	VPMADDUBSW Y10, cells, cells; \
	VPMADDWD   Y11, cells, cells

#define READ_ENTRY(cell) \
	MOVL    (8*cell)(SP), AX; \
	VPINSRW $(2*cell), calendar_entries(R11)(AX*2), X0, X0

// It takes a multiple of four cells, and stops at the first four of which it lacks one.
// func lookupDatesAVX2(data *byte, bounds *uint32, stride, n int, out *int32, days *calendar) int
TEXT ·lookupDatesAVX2(SB), NOSPLIT, $32-56
	START_CELLS
	MOVQ           out+32(FP), DI
	MOVQ           days+40(FP), R11
	MOVQ           calendar_quote(R11), R12
	LEAQ           (1-const_dateLead)(SI)(R12*1), SI
	LEAQ           (1+const_dateBytes)(R12)(R12*1), R12
	VBROADCASTI128 calendar_pattern(R11), Y8
	VBROADCASTI128 calendar_limits(R11), Y9
	VBROADCASTI128 digitWeights<>(SB), Y10
	VBROADCASTI128 pairWeights<>(SB), Y11
	VPBROADCASTQ   partWeights<>(SB), Y12
	EACH_DWORD(const_firstPlace, X13, Y13)
	EACH_DWORD(const_calendarPlaces-1, X14, Y14)
	EACH_DWORD(const_Negatives+1, X7, Y7)
	VPXOR          X6, X6, X6
	PCALIGN        $32

four:
	NEXT_DATE(AX)
	NEXT_DATE(BX)
	NEXT_DATE(DX)
	NEXT_DATE(R13)
	VMOVDQU     (SI)(AX*1), X0
	VMOVDQU     (SI)(BX*1), X1
	VINSERTI128 $1, (SI)(DX*1), Y0, Y0
	VINSERTI128 $1, (SI)(R13*1), Y1, Y1
	READ_DATES(Y0, Y2)
	READ_DATES(Y1, Y3)
	VPOR        Y3, Y2, Y2
	VPACKUSDW   Y1, Y0, Y0
	VPMADDWD    Y12, Y0, Y0
	VPSRLQ      $32, Y0, Y1
	VPSUBD      Y13, Y0, Y0
	VPADDD      Y1, Y0, Y0
	VPMINUD     Y14, Y0, Y0
	VMOVDQU     Y0, (SP)
	VPXOR       X0, X0, X0
	READ_ENTRY(0)
	READ_ENTRY(1)
	READ_ENTRY(2)
	READ_ENTRY(3)
	VPCMPEQD    X6, X0, X1
	VPOR        Y1, Y2, Y2
	VPTEST      Y2, Y2
	JNZ         done
	VPSUBD      X7, X0, X0
	VMOVDQU     X0, (DI)(CX*4)
	ADDQ        $4, CX
	CMPQ        CX, R10
	JLT         four

done:
	MOVQ CX, ret+48(FP)
	VZEROUPPER
	RET
