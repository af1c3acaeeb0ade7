// Package plainjson writes values that hold nothing which JSON could refuse.
package plainjson

import "encoding/json"

// Encode panics for any other value, as that is a mistake in its type.
func Encode(value any) []byte {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return data
}
