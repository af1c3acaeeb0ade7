// The body of markCSVAVX2 and markCSVAVX512. OTHER is CR.

	MOVQ    data+0(FP), SI
	MOVQ    from+8(FP), R8
	MOVQ    marks+32(FP), DI
	MOVQ    s+40(FP), R9
	MOVBLZX delimiter+24(FP), AX
	SPREAD(DELIMITER)
	MOVBLZX newline+25(FP), AX
	SPREAD(NEWLINE)
	MOVL    $0x0d, AX
	SPREAD(OTHER)
	START_MARKS
	XORL    R11, R11             // Newlines
	XORL    R15, R15             // QuotedNewlines
	MOVL    $1, R12              // a quote may open at the step's first byte
	XORL    R13, R13             // the step before ended in a closing quote

step:
	LOAD_STEP
	MATCHES(QUOTE, AX)
	MATCHES(NEWLINE, CX)
	MATCHES(DELIMITER, BX)
	GATHER_HIGH_BITS
	POPCNTQ CX, DX
	ADDQ    DX, R11
	ORQ     CX, BX
	QUOTED(AX, R14, R10)
	ANDNQ   BX, R14, DX
	MOVQ    DX, Mark_Separators(DI)
	ANDNQ   CX, R14, DX
	MOVQ    DX, Mark_Newlines(DI)
	ORQ     AX, BX                  // edges
	LEAQ    (R12)(BX*2), R12
	ANDNQ   AX, R12, R12
	ANDQ    R14, R12                // opening quotes that follow no edge
	ANDNQ   AX, R14, AX             // closing quotes
	LEAQ    (R13)(AX*2), R13
	ANDNQ   R13, BX, R13            // bytes after them that are no edge
	ANDQ    R14, CX
	ORQ     CX, R15
	MOVQ    R12, DX
	ORQ     R13, DX
	JNZ     unusual

next:
	SHRQ $63, AX
	MOVQ AX, R13
	SHRQ $63, BX
	MOVQ BX, R12
	ADDQ $Mark__size, DI
	ADDQ $64, R8
	CMPQ R8, to+16(FP)
	JLT  step
	MOVQ R11, Survey_Newlines(R9)
	MOVQ R15, Survey_QuotedNewlines(R9)
	HIGH_BITS(DX)
	MOVQ DX, Survey_NonASCII(R9)
	VZEROUPPER
	RET

unusual:
	MATCHES(OTHER, CX)
	ANDNQ R13, CX, R13
	ORQ   R12, R13
	ORQ   R13, Survey_StrayQuotes(R9)
	JMP   next
