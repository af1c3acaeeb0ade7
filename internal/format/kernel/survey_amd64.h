// The body of surveyCSVAVX2 and surveyCSVAVX512. OTHER is CR.

	MOVQ     data+0(FP), SI
	MOVQ     from+8(FP), R8
	MOVQ     s+32(FP), DI
	MOVL     $0x22, AX
	SPREAD(QUOTE)
	MOVBLZX  delimiter+24(FP), AX
	SPREAD(DELIMITER)
	MOVBLZX  newline+25(FP), AX
	SPREAD(NEWLINE)
	MOVL     $0x0d, AX
	SPREAD(OTHER)
	VPCMPEQB X7, X7, X7
	XORL     R9, R9             // End
	XORL     R10, R10
	XORL     R11, R11           // Newlines
	MOVL     $1, R12            // a quote may open at the step's first byte
	XORL     R13, R13           // the step before ended in a closing quote

step:
	LOAD_STEP
	MATCHES(NEWLINE, CX)
	POPCNTQ  CX, DX
	ADDQ     DX, R11
	MATCHES(QUOTE, AX)
	MATCHES(DELIMITER, BX)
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
	MATCHES(OTHER, R15)
	ANDNQ R13, R15, R13
	ORQ   R12, R13
	ORQ   R13, Survey_StrayQuotes(DI)
	MOVQ  CX, DX
	ANDQ  R14, DX
	ORQ   DX, Survey_QuotedNewlines(DI)
	JMP   next
