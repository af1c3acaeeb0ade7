package sim

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"ingest/commitlog"
	"ingest/tablesvc"
)

// packer is a Clusterer for the model's files. It joins all of a partition, so rows move again and again.
type packer struct{ *process }

func (packer) Plan(files []commitlog.DataFile, _ commitlog.Settings) (groups [][]commitlog.DataFile) {
	partitions := map[string][]commitlog.DataFile{}
	for _, file := range files {
		partitions[file.Partition] = append(partitions[file.Partition], file)
	}
	for _, partition := range slices.Sorted(maps.Keys(partitions)) {
		if group := partitions[partition]; len(group) > 1 {
			groups = append(groups, group)
		}
	}
	return groups
}

func (p packer) Rewrite(ctx context.Context, _ *commitlog.Log, tx *commitlog.Tx, group []commitlog.DataFile) ([]commitlog.DataFile, error) {
	var rows []int
	for _, file := range group {
		if _, err := p.Stat(ctx, file.Path); err != nil {
			return nil, err
		}
		rows = append(rows, p.world.model.files[file.Path].rows...)
	}
	file, err := p.stage(ctx, tx, commitlog.DataFile{Partition: group[0].Partition}, rows)
	return []commitlog.DataFile{file}, err
}

// idler is a Clusterer that finds nothing to do, so that commits are archived with their files live.
type idler struct{ packer }

func (idler) Plan([]commitlog.DataFile, commitlog.Settings) [][]commitlog.DataFile { return nil }

// lapsedLease is over before anybody can read it.
const lapsedLease = 3 * time.Nanosecond

func (p *process) services(log *commitlog.Log, mode tablesvc.Mode) *tablesvc.Service {
	var clusterer tablesvc.Clusterer = packer{p}
	if !p.world.weather.clusters {
		clusterer = idler{}
	}
	lease := 2 * beat
	if p.world.weather.leaseless {
		lease = lapsedLease
	}
	return tablesvc.New(log, tablesvc.Options{
		Mode: mode, Clusterer: clusterer, OnRound: p.roundEnded,
		Grace: grace, Interval: beat, LeaseTime: lease, KeepCommits: p.world.weather.keepCommits,
	})
}

func (p *process) roundEnded(report tablesvc.Report, err error) {
	p.servicesEnded(err)
	if p.crashed {
		return
	}
	for what, count := range map[string]int{
		"finished for another": report.Finished, "aborted for another": report.Aborted, "clustered file": report.ClusteredFiles,
		"cleaned file": report.CleanedFiles, "archived instant": report.Archived, "dropped upload": report.DroppedUploads,
	} {
		p.world.counts[what] += count
	}
}

func (p *process) servicesEnded(err error) {
	p.succeeded("services", err, tablesvc.ErrLeaseHeld, context.Canceled)
}

// startServices runs the services beside a load.
func (p *process) startServices(log *commitlog.Log) (stop func()) {
	end := p.services(log, tablesvc.Auto).Start(p.ctx)
	_ = p.sleep(p.ctx, 0) // they share the process's random numbers, so they must not start in the same step
	return func() { p.servicesEnded(end(p.ctx)) }
}

// designated is a process that was told to run the services: round by round, or all the time.
func designated(beats int) func(*process) {
	return func(p *process) {
		log := p.open()
		if log == nil {
			return
		}
		service := p.services(log, tablesvc.On)
		end := time.Now().Add(time.Duration(beats) * beat)
		if p.rng.IntN(2) == 0 {
			for time.Now().Before(end) && p.rest(2) {
				p.roundEnded(service.Once(p.ctx))
			}
			return
		}
		ctx, cancel := context.WithCancel(p.ctx)
		p.world.after(time.Until(end), cancel)
		p.servicesEnded(service.Run(ctx))
	}
}

// keeper keeps the table moving whatever strikes the others, so that sleepers wake to find their instants archived.
func keeper(p *process) {
	log := p.open()
	for round := 0; log != nil && round < 5 && p.rest(2); round++ {
		p.commit(log, load{name: fmt.Sprint("keeper-", round), files: 1})
		p.roundEnded(p.services(log, tablesvc.On).Once(p.ctx))
	}
}

// healer comes when everybody else is gone. With no manual step, the table must become whole and tidy.
func healer(m mix) func(*process) {
	return func(p *process) {
		_ = p.sleep(p.ctx, 48*time.Hour)
		log := p.open()
		if log == nil {
			return
		}
		for range sourceLength {
			if m.keys {
				p.commit(log, load{name: p.name, keys: sourceKeys})
			}
		}
		if m.edits {
			saved, err := log.Savepoints(p.ctx)
			for _, instant := range saved {
				err = errors.Join(err, log.DeleteSavepoint(p.ctx, instant))
			}
			p.succeeded("deleting savepoints", err)
		}
		service := p.services(log, tablesvc.On)
		for range 2 {
			_ = p.sleep(p.ctx, time.Minute)
			_, err := service.Once(p.ctx)
			p.succeeded("services", err)
		}
		(&reader{process: p, log: log, had: map[int]bool{}}).read()
		p.succeeded("the last check", errors.Join(p.checkTidy(m), p.checkHistory(log)))
	}
}

func (p *process) checkTidy(sources mix) error {
	m := p.world.model
	t, err := m.readTimeline()
	visible, hidden := m.visibleFiles(t)
	if len(t.pending) > 0 || len(hidden) > 0 || len(m.staged()) > 0 {
		return fmt.Errorf("left over: instants %v, files %v, uploads %v", t.pending, hidden, m.staged())
	}
	for _, key := range sourceKeys {
		for seq := int64(1); sources.keys && seq <= sourceLength; seq++ {
			if !slices.ContainsFunc(m.rows, func(r row) bool { return r.write.shown && r.input == pieceName(key, seq) }) {
				return fmt.Errorf("%s was never loaded; the table has %v", pieceName(key, seq), visible)
			}
		}
	}
	return err
}

// checkHistory makes sure that `log` settles every unknown outcome: it shows just the commits whose rows are there.
func (p *process) checkHistory(log *commitlog.Log) error {
	history, err := log.History(p.ctx)
	if err != nil {
		return err
	}
	var got, want []string
	for _, entry := range history {
		if entry.Operation != "CLUSTER" && len(entry.Files) > 0 {
			got = append(got, entry.Instant)
		}
	}
	for _, w := range p.world.model.promised() {
		want = append(want, w.instant)
	}
	if slices.Sort(want); !slices.Equal(got, want) {
		return broken(fmt.Errorf("the history has commits %v, and the table rows of %v", got, want))
	}
	return nil
}
