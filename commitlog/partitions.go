package commitlog

import (
	"bytes"
	"context"
	"slices"
	"strings"

	"ingest/commitlog/hudi"
	"ingest/internal/storage"
)

// unmarkedPartitions returns the folders of the tickets that may lack Hudi's metadata file.
func (l *Log) unmarkedPartitions(tickets []storage.Ticket) []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	var partitions []string
	for _, ticket := range tickets {
		if partition := hudi.PartitionOf(ticket.Key); !l.partitions[partition] && !strings.HasPrefix(ticket.Key, hudi.MetaFolder) {
			partitions = append(partitions, partition)
		}
	}
	slices.Sort(partitions)
	return slices.Compact(partitions)
}

func (l *Log) markPartition(ctx context.Context, partition, instant string) error {
	if err := l.ensure(ctx, partitionMetadataKey(partition), hudi.PartitionMetadata(partition, instant)); err != nil {
		return err
	}
	l.noteMarked(partition)
	return nil
}

// markAlike marks, in one go, the partitions that have the depth of the first, if the store can.
// It returns the others.
func (l *Log) markAlike(ctx context.Context, partitions []string, instant string) []string {
	many, ok := l.store.(storage.ManyCreator)
	if !ok || len(partitions) < 2 {
		return partitions
	}
	metadata := hudi.PartitionMetadata(partitions[0], instant)
	var alike, keys, others []string
	for _, partition := range partitions {
		if bytes.Equal(hudi.PartitionMetadata(partition, instant), metadata) {
			alike, keys = append(alike, partition), append(keys, partitionMetadataKey(partition))
		} else {
			others = append(others, partition)
		}
	}
	if many.CreateMany(ctx, keys, metadata) != nil {
		return partitions // one by one they are tried again, and any fault is reported
	}
	l.noteMarked(alike...)
	return others
}

func partitionMetadataKey(partition string) string {
	return strings.TrimPrefix(partition+"/"+hudi.PartitionMetadataName, "/")
}

func (l *Log) noteMarked(partitions ...string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, partition := range partitions {
		l.partitions[partition] = true
	}
}
