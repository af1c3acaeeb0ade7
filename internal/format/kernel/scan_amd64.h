// What the scans share, whatever the width of their vectors. SI is the data, and R8 the offset
// of the step. DX and X2 are scratch, X7 is all ones, and so is R10 if the step starts within quotes.

// A carry-less product with all ones is the running parity of the quotes.
#define QUOTED(quotes, inside) \
	VMOVQ      quotes, X2;     \
	VPCLMULQDQ $0, X7, X2, X2; \
	VMOVQ      X2, inside;     \
	XORQ       R10, inside;    \
	MOVQ       inside, R10;    \
	SARQ       $63, R10

// Adds the newlines CX to the delimiters BX, counts them in R11, and sets R13 to the end of their offsets.
#define COUNT_SEPARATORS \
	GATHER_HIGH_BITS;   \
	ORQ     CX, BX;     \
	POPCNTQ CX, CX;     \
	ADDQ    CX, R11;    \
	POPCNTQ BX, CX;     \
	LEAQ    (DI)(CX*4), R13

#define START_SPLIT \
	MOVL     $0x22, AX;  \
	SPREAD(QUOTE);       \
	VPCMPEQB X7, X7, X7; \
	VPXOR    Y8, Y8, Y8; \
	XORL     R10, R10;   \
	XORL     R11, R11

// Takes the bytes of offsets in DI, and the Split in AX.
#define END_SPLIT \
	SHRQ      $2, DI;                   \
	MOVQ      DI, Split_Separators(AX); \
	MOVQ      R11, Split_Newlines(AX);  \
	HIGH_BITS(DX);                      \
	MOVQ      DX, Split_NonASCII(AX);   \
	VZEROUPPER
