package hudi

import (
	"fmt"
	"path"
	"strconv"
	"strings"

	"github.com/google/uuid"
)

// Keys and key prefixes, from the table's root.
const (
	MetaFolder      = ".hoodie/"
	PropertiesKey   = MetaFolder + "hoodie.properties"
	HeartbeatFolder = MetaFolder + ".heartbeat/"
	ArchiveFolder   = MetaFolder + "archived/"
)

// PartitionMetadataName is the file by which readers know a data folder.
const PartitionMetadataName = ".hoodie_partition_metadata"

// DefaultPartition stands for null in a partition folder's name.
const DefaultPartition = "__HIVE_DEFAULT_PARTITION__"

// PartitionFolder returns one level of a hive-style, url-encoded partition path.
func PartitionFolder(column, value string) string {
	const hex = "0123456789ABCDEF"
	folder := append(make([]byte, 0, len(column)+1+len(value)), column...)
	folder = append(folder, '=')
	for _, c := range []byte(value) {
		if c < 0x20 || c == 0x7F || strings.IndexByte(`"#%'*/:=?\{[]^`, c) >= 0 {
			folder = append(folder, '%', hex[c>>4], hex[c&15])
		} else {
			folder = append(folder, c)
		}
	}
	return string(folder)
}

// PartitionMetadata returns the contents of a partition's metadata file.
func PartitionMetadata(partition, firstInstant string) []byte {
	depth := 0
	if partition != "" {
		depth = 1 + strings.Count(partition, "/")
	}
	return fmt.Appendf(nil, "#partition metadata\ncommitTime=%s\npartitionDepth=%d\n", firstInstant, depth)
}

// BaseFileName names the version of a file group that an instant writes.
func BaseFileName(fileID, instant string) string {
	return fileID + "_0-0-0_" + instant + ".parquet"
}

// BaseFilePath is that name from the table's root.
func BaseFilePath(partition, fileID, instant string) string {
	return path.Join(partition, BaseFileName(fileID, instant))
}

// NewFileID names the nth file group that an instant starts in a place, such as a partition.
// No two writes share an instant, so it needs no randomness.
func NewFileID(instant, place string, n int) string {
	return uuid.NewSHA1(uuid.NameSpaceURL, []byte(instant+"/"+place)).String() + "-" + strconv.Itoa(n)
}

// ParseBaseFileName reads the name of a Parquet base file. Other files give false.
func ParseBaseFileName(name string) (fileID, instant string, ok bool) {
	stem, isParquet := strings.CutSuffix(name, ".parquet")
	fileID, rest, _ := strings.Cut(stem, "_")
	_, instant, _ = strings.Cut(rest, "_")
	if !isParquet || fileID == "" || fileID[0] == '.' || !isInstant(instant) {
		return "", "", false
	}
	return fileID, instant, true
}

// PartitionOf returns the folder of a file, given from the table's root. The root itself is "".
func PartitionOf(path string) string {
	return path[:max(0, strings.LastIndexByte(path, '/'))]
}
