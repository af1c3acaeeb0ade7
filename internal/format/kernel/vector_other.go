//go:build !amd64

package kernel

var useAVX2, useAVX512 bool

const noAVX2 = "kernel: no AVX2 on this architecture"

func markCSVAVX2(*byte, int, int, byte, byte, *Mark, *Survey)   { panic(noAVX2) }
func markCSVAVX512(*byte, int, int, byte, byte, *Mark, *Survey) { panic(noAVX2) }
func markJSONAVX2(*byte, int, int, *Mark) uint64                { panic(noAVX2) }
func markJSONAVX512(*byte, int, int, *Mark) uint64              { panic(noAVX2) }
func fewOffsetsAVX2(*Mark, int, int, *uint32) (int, int)        { panic(noAVX2) }
func manyOffsetsAVX2(*Mark, int, int, *uint32) (int, int)       { panic(noAVX2) }

func lookupAVX2(*byte, *uint32, int, int, *int32, *Keys) int        { panic(noAVX2) }
func lookupWordsAVX2(*byte, *uint32, int, int, *int32, *Keys) int   { panic(noAVX2) }
func shortNumbersAVX2(*byte, *uint32, int, int, *uint64, byte) bool { panic(noAVX2) }
func markStringEndsAVX2(*byte, int, int, *byte)                     { panic(noAVX2) }

func longDoublesAVX2(*byte, *uint32, int, int, *uint64, byte, *numerals) { panic(noAVX2) }

func copyTextAVX2(*byte, *uint32, int, int, *int32, *byte, int, *[256]byte) int { panic(noAVX2) }

func valuesAfterAVX2(*byte, *uint32, int, int, *[KeyBytes]byte, int, *uint32) bool { panic(noAVX2) }

func range32AVX2(*int32, int, int32, *[8]int32)                 { panic(noAVX2) }
func range64AVX2(*int64, int, int64, *[8]int64)                 { panic(noAVX2) }
func narrowStepsAVX2(*[BlockSteps + 1]int64, *NarrowSteps) bool { panic(noAVX2) }
func translateAVX2(*[16]int32, int, *int32, int, *int32) bool   { panic(noAVX2) }

func lookupDatesAVX2(*byte, *uint32, int, int, *int32, *calendar) int { panic(noAVX2) }
