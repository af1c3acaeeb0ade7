package format

// Limits of text inputs. Nesting is limited by schema.MaxDepth.
const (
	MaxRowBytes = 16 << 20
	// MaxColumns counts the fields of structs too.
	MaxColumns = 10_000
	// MaxRowValues counts the elements of lists and maps, each with all its fields.
	MaxRowValues = 2_000_000
	// DefaultMaxExpansion applies once an input has grown to more than FreeExpansionBytes.
	DefaultMaxExpansion = 500
	FreeExpansionBytes  = 256 << 20
)
