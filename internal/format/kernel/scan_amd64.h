// What the scans share, whatever the width of their vectors. SI is the data, and R8 the offset
// of the step. DX and X2 are scratch, X7 is all ones, and so is R10 if the step starts within quotes.

// A carry-less product with all ones is the running parity of the quotes. open carries it from step to step.
#define QUOTED(quotes, inside, open) \
	VMOVQ      quotes, X2;     \
	VPCLMULQDQ $0, X7, X2, X2; \
	VMOVQ      X2, inside;     \
	XORQ       open, inside;   \
	MOVQ       inside, open;   \
	SARQ       $63, open

#define START_MARKS \
	MOVL     $0x22, AX;  \
	SPREAD(QUOTE);       \
	VPCMPEQB X7, X7, X7; \
	VPXOR    Y8, Y8, Y8; \
	XORL     R10, R10
