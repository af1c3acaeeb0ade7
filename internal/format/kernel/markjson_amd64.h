// The body of markJSONAVX2 and markJSONAVX512. OTHER is the backslash.

	MOVQ data+0(FP), SI
	MOVQ from+8(FP), R8
	MOVQ to+16(FP), R9
	MOVQ marks+24(FP), DI
	MOVL $0x2c, AX
	SPREAD(DELIMITER)
	MOVL $0x0a, AX
	SPREAD(NEWLINE)
	MOVL $0x5c, AX
	SPREAD(OTHER)
	START_MARKS
	XORL R12, R12                 // the step's first byte is escaped
	MOVQ $0xAAAAAAAAAAAAAAAA, R14

step:
	LOAD_STEP
	MATCHES(QUOTE, AX)
	MATCHES(OTHER, BX)
	MOVQ BX, DX
	ORQ  R12, DX
	JNZ  backslashes

strings:
	MATCHES(DELIMITER, BX)
	MATCHES(NEWLINE, CX)
	QUOTED(AX, AX, R10)
	ANDNQ BX, AX, BX
	ORQ  CX, BX
	MOVQ BX, Mark_Separators(DI)
	MOVQ CX, Mark_Newlines(DI)
	GATHER_HIGH_BITS
	ADDQ $Mark__size, DI
	ADDQ $64, R8
	CMPQ R8, R9
	JLT  step
	HIGH_BITS(DX)
	MOVQ DX, nonASCII+32(FP)
	VZEROUPPER
	RET

backslashes:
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
