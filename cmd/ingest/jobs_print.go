package main

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"ingest/internal/jobs"
)

func (a *app) noteLog(logged string) {
	if logged != "" {
		a.notef("%s", strings.TrimSuffix(logged, "\n"))
	}
}

func printJobs(text io.Writer, all []jobs.Job) {
	printTable(text, "ID\tSTATE\tTYPE\tNAME\tMACHINE\tSUBMITTED\tTOOK\tROWS\tPARTS", all, func(j jobs.Job) string {
		return fmt.Sprintf("%d\t%s\t%s\t%s\t%s\t%s\t%v\t%s\t%s", j.ID, j.State, j.Type, j.Name, cmp.Or(j.Machine, "-"),
			clockTime(j.Submitted), timeTaken(j), humanize.Comma(j.Progress.Rows), cmp.Or(partCounts(j), "-"))
	})
}

func printWorkers(text io.Writer, all []jobs.WorkerStatus) {
	printTable(text, "WORKER\tTYPES\tRUNNING\tSTARTED\tLAST SEEN", all, func(w jobs.WorkerStatus) string {
		running := fmt.Sprintf("%d of %d", w.Running, w.Slots)
		if w.Draining {
			running += ", draining"
		}
		return strings.Join([]string{w.ID, strings.Join(w.Types, ","), running, clockTime(w.Started), clockTime(w.Seen)}, "\t")
	})
}

func printSchedules(text io.Writer, all []jobs.Schedule) {
	printTable(text, "SCHEDULE\tNAME\tCRON\tNEXT", all, func(s jobs.Schedule) string {
		return strings.Join([]string{s.ID, s.Name, s.Cron, clockTime(s.Next)}, "\t")
	})
}

func describeJob(text io.Writer, job jobs.Job, logged string) {
	field := func(name, value string) {
		if value != "" {
			_, _ = fmt.Fprintf(text, "%-10s %s\n", name, value)
		}
	}
	field("job", fmt.Sprintf("%d, %s %s, priority %d", job.ID, job.Type, job.Name, job.Priority))
	if job.PartOf != 0 {
		field("part of", fmt.Sprint(job.PartOf))
	}
	field("state", string(job.State))
	field("parts", partCounts(job))
	field("machine", job.Machine)
	field("workers", strings.Join(job.Workers, ", "))
	field("submitted", clockTime(job.Submitted))
	field("started", clockTime(job.Started))
	field("ended", clockTime(job.Ended))
	for _, failure := range job.Failures {
		if failure != job.Error {
			field("earlier", failure)
		}
	}
	field("error", job.Error)
	if job.Result != nil && job.State.IsFinal() {
		for _, table := range job.Result.Tables {
			field("result", summary(table, timeTaken(job)))
		}
		for _, file := range job.Result.Files {
			field("wrote", file)
		}
		printActions(text, job.Result.Actions)
	}
	if logged != "" {
		_, _ = io.WriteString(text, "\n"+logged)
	}
}

func partCounts(job jobs.Job) string {
	var counts []string
	for _, state := range jobs.States {
		if n := job.Parts[state]; n > 0 {
			counts = append(counts, fmt.Sprintf("%d %s", n, state))
		}
	}
	return strings.Join(counts, ", ")
}

func timeTaken(job jobs.Job) time.Duration {
	if job.Started.IsZero() {
		return 0
	}
	return max(cmp.Or(job.Ended, time.Now()).Sub(job.Started), 0).Round(10 * time.Millisecond)
}

func clockTime(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.RFC3339)
}
