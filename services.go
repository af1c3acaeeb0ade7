package ingest

import (
	"context"

	"ingest/tablesvc"
)

// ServicesReport says what a round of table services did.
type ServicesReport = tablesvc.Report

// RunServices makes this process the table's designated writer until ctx ends: it recovers failed
// writes, clusters, cleans and archives. It tells onRound, which may be nil, of every round.
func (t *Table) RunServices(ctx context.Context, onRound func(ServicesReport, error)) error {
	return t.newService(tablesvc.On, onRound).Run(ctx)
}

// RunServicesOnce runs one round of services.
func (t *Table) RunServicesOnce(ctx context.Context) (ServicesReport, error) {
	return t.newService(tablesvc.On, nil).Once(ctx)
}

func (t *Table) newService(mode tablesvc.Mode, onRound func(ServicesReport, error)) *tablesvc.Service {
	return tablesvc.New(t.log, tablesvc.Options{Mode: mode, OnRound: onRound})
}
