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

#define EACH_DWORD(value, x, y) \
	MOVL         $(value), AX; \
	VMOVD        AX, x;        \
	VPBROADCASTD x, y

// The 32 bytes at tail<>+32-n are n zeros and then all ones.
DATA tail<>+32(SB)/8, $-1
DATA tail<>+40(SB)/8, $-1
DATA tail<>+48(SB)/8, $-1
DATA tail<>+56(SB)/8, $-1
GLOBL tail<>(SB), RODATA|NOPTR, $64
