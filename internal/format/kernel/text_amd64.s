#include "textflag.h"
#include "cells_amd64.h"
#include "scan_amd64.h"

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

// Appends those of eight bytes that have a bit in R15, and shifts these bits out. R14 is bitPlaces.
#define KEEP_OF_EIGHT(at) \
	MOVBLZX R15, DX;           \
	SHRQ    $8, R15;           \
	VMOVQ   at(SI)(AX*1), X0;  \
	VMOVQ   (R14)(DX*8), X1;   \
	VPSHUFB X1, X0, X0;        \
	VMOVQ   X0, (DI)(R12*1);   \
	POPCNTL DX, DX;            \
	ADDQ    DX, R12

// func copyTextAVX2(data *byte, bounds *uint32, stride, n int, offsets *int32, text *byte, room int, escapes *[256]byte) int
TEXT ·copyTextAVX2(SB), NOSPLIT, $0-72
	START_CELLS
	MOVQ     offsets+32(FP), R11
	MOVQ     text+40(FP), DI
	MOVL     (R11), R12                   // bytes of text
	EACH_DWORD(0x22222222, X4, Y4)
	VMOVDQA  Y4, Y5
	VPXOR    Y6, Y6, Y6                   // the least byte that is not special
	VPCMPEQB Y7, Y7, Y7
	XORL     R14, R14                     // 1 if cells must be quoted
	CMPQ     escapes+56(FP), $0
	JEQ      cell
	EACH_DWORD(0x5c5c5c5c, X5, Y5)
	EACH_DWORD(0x20202020, X6, Y6)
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

copied:
	MOVL R12, 4(R11)(CX*4)
	NEXT_CELL(cell)

done:
	MOVQ CX, ret+64(FP)
	VZEROUPPER
	RET

stopped:
	CMPQ    DX, $64
	JEQ     whole
	TESTL   R14, R14
	JZ      quotes
	ADDQ    DX, R12
	LEAQ    2(AX)(DX*1), AX
	SUBQ    DX, BX
	SUBQ    $2, BX
	JMI     done
	MOVBLZX -1(SI)(AX*1), DX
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

	// Where one quote is doubled many tend to be, so the rest of the cell is copied with no branch for each.
	// R13 becomes all ones while a piece starts between the two of a pair.
quotes:
	DECQ R13
	JNZ  done

pairs:
	MOVL       $64, DX
	CMPQ       BX, DX
	CMOVQLT    BX, DX
	MOVQ       $-1, R14
	BZHIQ      DX, R14, R14          // the bytes of the cell
	VPCMPEQB   (SI)(AX*1), Y4, Y0
	VPCMPEQB   32(SI)(AX*1), Y4, Y1
	VPMOVMSKB  Y0, R15
	VPMOVMSKB  Y1, DX
	SHLQ       $32, DX
	ORQ        DX, R15
	ANDQ       R14, R15
	QUOTED(R15, DX, R13)             // from the first of each pair up to the second
	ANDNQ      DX, R15, R15
	JNZ        done
	ANDNQ      R14, DX, R15
	LEAQ       ·bitPlaces(SB), R14
	KEEP_OF_EIGHT(0)
	KEEP_OF_EIGHT(8)
	KEEP_OF_EIGHT(16)
	KEEP_OF_EIGHT(24)
	KEEP_OF_EIGHT(32)
	KEEP_OF_EIGHT(40)
	KEEP_OF_EIGHT(48)
	KEEP_OF_EIGHT(56)
	ADDQ       $64, AX
	SUBQ       $64, BX
	JGT        pairs
	XORL       R14, R14
	TESTQ      R13, R13
	JZ         copied
	JMP        done
