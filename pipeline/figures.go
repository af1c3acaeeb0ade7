package pipeline

import "slices"

// SumFigures adds the figures of one more run to those of the same steps in total.
func SumFigures(total, figures []StepFigures) []StepFigures {
	for _, more := range figures {
		i := slices.IndexFunc(total, func(f StepFigures) bool { return f.Name == more.Name })
		if i < 0 {
			total = append(total, more)
			continue
		}
		sum := &total[i]
		sum.RowsIn += more.RowsIn
		sum.RowsOut += more.RowsOut
		sum.WaitedForInput += more.WaitedForInput
		sum.WaitedForOutput += more.WaitedForOutput
		sum.BytesSpilled += more.BytesSpilled
	}
	return total
}
