package ingest

import (
	"context"

	"ingest/internal/batch"
	"ingest/tablesvc"
)

// ServicesReport says what a round of table services did.
type ServicesReport = tablesvc.Report

// Verification is what Table.Verify looked at, and the faults that it found.
type Verification = tablesvc.Verification

// RunServices makes this process the table's designated writer until ctx ends: it recovers failed
// writes, clusters, cleans and archives. It tells onRound, which may be nil, of every round.
func (t *Table) RunServices(ctx context.Context, onRound func(ServicesReport, error)) error {
	t.opts.Events.Table(t)
	return t.newService(tablesvc.On, onRound).Run(ctx)
}

// RunServicesOnce runs one round of services.
func (t *Table) RunServicesOnce(ctx context.Context) (ServicesReport, error) {
	return t.newService(tablesvc.On, nil).Once(ctx)
}

func (t *Table) newService(mode tablesvc.Mode, onRound func(ServicesReport, error)) *tablesvc.Service {
	packer := tablesvc.NewPacker(t.budget, batch.NewSpillDir(t.opts.SpillDir, 0))
	return tablesvc.New(t.log, tablesvc.Options{Mode: mode, Clusterer: packer, Budget: t.budget, Profile: t.opts.Profile, OnRound: onRound})
}

// Verify checks the timeline against the files, and decodes every live one.
// It fails only if it cannot look; what it finds is in Verification.Faults.
func (t *Table) Verify(ctx context.Context) (Verification, error) {
	return tablesvc.Verify(ctx, t.log, t.budget, batch.NewSpillDir(t.opts.SpillDir, 0))
}
