package ingest

import (
	"context"
	"fmt"
	"time"

	"ingest/commitlog"
	"ingest/internal/scan"
	"ingest/internal/schema"
	"ingest/tablesvc"
)

// Status describes a table as it is now.
type Status struct {
	Table       string    `json:"table"`
	Schema      []Column  `json:"schema"`
	PartitionBy string    `json:"partition_by"`
	Key         []string  `json:"key"`
	OrderBy     string    `json:"order_by"`
	Lock        string    `json:"lock"`
	Settings    []Setting `json:"settings"`
	// LastCommit is Hudi's instant time of the newest commit, or empty.
	LastCommit string `json:"last_commit"`
	Rows       int64  `json:"rows"`
	Files      int    `json:"files"`
	Bytes      int64  `json:"bytes"`
	Partitions int    `json:"partitions"`
	// Writers holds the commits under way.
	Writers  []PendingCommit `json:"writers"`
	Services ServicesStatus  `json:"services"`
	// Publishing holds the lag of each format and catalog in use.
	Publishing []PublishingLag `json:"publishing,omitempty"`
	// Attention says what someone should look at.
	Attention []string `json:"attention"`
}

// Column is one column of a table.
type Column struct {
	Name string `json:"name"`
	Type string `json:"type"`
	// OriginalName is what the input called the column, if Hudi does not allow that name.
	OriginalName string `json:"original_name,omitempty"`
}

// PendingCommit is a commit that has begun and not ended.
type PendingCommit struct {
	Instant  string    `json:"instant"`
	Action   string    `json:"action"`
	Writer   string    `json:"writer"`
	LastSeen time.Time `json:"last_seen"`
	// Dead means that its writer has gone, and the next round of services will clear it up.
	Dead bool `json:"dead"`
}

// ServicesStatus says who keeps the table tidy, and how far behind that is.
type ServicesStatus struct {
	// Holder is the process that holds the lease, or empty.
	Holder     string    `json:"holder"`
	Designated bool      `json:"designated"`
	LastRound  time.Time `json:"last_round,omitzero"`
	// ActiveInstants counts the timeline's entries that are not archived.
	ActiveInstants int `json:"active_instants"`
	// The backlog, in commits.
	Unsettled     int `json:"unsettled"`
	Unclustered   int `json:"unclustered"`
	AwaitingClean int `json:"awaiting_clean"`
	// ArchivalBlocked says what archival is waiting for, if anything.
	ArchivalBlocked string `json:"archival_blocked"`
}

// Status reads the table's timeline, and the footers of the files whose row counts that lacks.
func (t *Table) Status(ctx context.Context) (Status, error) {
	snapshot, err := t.log.Snapshot(ctx, commitlog.SnapshotOptions{Stats: true})
	if err != nil {
		return Status{}, err
	}
	return t.statusAt(ctx, snapshot)
}

// ServicesStatus is the part of Status that needs no look at the data files.
func (t *Table) ServicesStatus(ctx context.Context) (ServicesStatus, error) {
	services, err := tablesvc.Inspect(ctx, t.log)
	var status Status
	status.describeServices(services)
	return status.Services, err
}

func (t *Table) statusAt(ctx context.Context, snapshot *commitlog.Snapshot) (Status, error) {
	services, err := tablesvc.Inspect(ctx, t.log)
	if err != nil {
		return Status{}, err
	}
	status := Status{
		Table: t.Location(), Schema: []Column{}, PartitionBy: partitionText(t.log.Partitions()), Settings: t.Settings(),
		Key: append([]string{}, t.log.Key()...), OrderBy: t.log.OrderBy(), Lock: t.lockProvider(),
		LastCommit: snapshot.Instant, Files: len(snapshot.Files), Writers: []PendingCommit{}, Attention: []string{},
	}
	status.describeFiles(snapshot)
	status.describeServices(services)
	if snapshot.Schema == nil {
		return status, nil
	}
	all, err := scan.New(t.store, snapshot.Files, scan.Options{Schema: snapshot.Schema, Budget: t.budget})
	if err == nil {
		status.Rows, err = all.Count(ctx)
	}
	return status, err
}

func (s *Status) describeFiles(snapshot *commitlog.Snapshot) {
	partitions := map[string]bool{}
	for _, file := range snapshot.Files {
		s.Bytes += file.Bytes
		if file.Partition != "" {
			partitions[file.Partition] = true
		}
	}
	if s.Partitions = len(partitions); snapshot.Schema == nil {
		return
	}
	for _, field := range snapshot.Schema.Fields() {
		column := Column{Name: field.Name, Type: schema.TypeName(field.Type)}
		if original := schema.OriginalName(field); original != field.Name {
			column.OriginalName = original
		}
		s.Schema = append(s.Schema, column)
	}
}

func (s *Status) describeServices(found tablesvc.Status) {
	s.Services = ServicesStatus{
		LastRound: found.LastRound, ActiveInstants: found.ActiveInstants, Unsettled: found.Unsettled,
		Unclustered: found.Unclustered, AwaitingClean: found.AwaitingClean, ArchivalBlocked: found.Blocked,
	}
	if found.Holder != nil {
		s.Services.Holder, s.Services.Designated = processName(found.Holder.Process), found.Holder.Designated
	}
	s.Publishing, s.Attention = found.Publishing, append(s.Attention, found.Warnings...)
	for _, pending := range found.Writers {
		s.Writers = append(s.Writers, PendingCommit{
			Instant: pending.Instant, Action: string(pending.Action), Writer: processName(pending.Process),
			LastSeen: pending.LastSeen, Dead: pending.Dead,
		})
	}
}

// processName is empty for another engine's process.
func processName(p commitlog.Process) string {
	if p.Host == "" {
		return ""
	}
	return fmt.Sprintf("%s:%d", p.Host, p.PID)
}
