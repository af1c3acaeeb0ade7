package parquetwrite

// A page is cut once this many rows wait, and takes up to four times as many.
const (
	pageRows  = 4096
	pageSlack = 4
	// maxPageBytes counts all columns, before encoding.
	maxPageBytes = 2 << 20
)

// Piece is a range of Rows. It does not hold them.
type Piece struct {
	rows          *Rows
	from, to, tag int32
}

// Piece returns the rows from up to to, under a tag that their Group will report.
func (r *Rows) Piece(from, to int, tag int32) Piece { return Piece{r, int32(from), int32(to), tag} }

func (p Piece) len() int { return int(p.to - p.from) }

func (p Piece) bytes() int64 { return p.rows.plainBytes * int64(p.len()) / int64(p.rows.length) }

// slots returns one column of a piece, and the range of it that the piece covers.
func (p Piece) slots(index int) (c *column, from, to int) {
	c = &p.rows.columns[index]
	if c.starts != nil {
		return c, int(c.starts[p.from]), int(c.starts[p.to])
	}
	return c, int(p.from), int(p.to)
}

// Queue holds pieces that wait to fill a page. The zero value is empty.
type Queue struct {
	pieces []Piece
	rows   int
	bytes  int64
}

// Add appends a piece, and holds its rows.
func (q *Queue) Add(p Piece) {
	if p.len() > 0 {
		p.rows.holders.Add(1)
		q.pieces, q.rows, q.bytes = append(q.pieces, p), q.rows+p.len(), q.bytes+p.bytes()
	}
}

// Empty reports whether no row waits.
func (q *Queue) Empty() bool { return q.rows == 0 }

// Bytes returns the size of the waiting rows before encoding.
func (q *Queue) Bytes() int64 { return q.bytes }

// Full reports whether enough rows wait for a page.
func (q *Queue) Full() bool { return q.fills(maxPageBytes) }

func (q *Queue) fills(pageBytes int64) bool {
	return q.rows >= pageRows || q.rows > 0 && q.bytes >= pageBytes
}

// Release drops all pieces.
func (q *Queue) Release() {
	for _, p := range q.pieces {
		p.rows.Release()
	}
	*q = Queue{}
}

// cut removes the rows of one page, at least one.
func (q *Queue) cut(pageBytes int64) (page Queue) {
	maxRows, maxBytes := pageSlack*pageRows, 2*pageBytes
	if q.rows <= maxRows && q.bytes <= maxBytes {
		page, *q = *q, Queue{}
		return page
	}
	for len(q.pieces) > 0 && !page.fills(pageBytes) {
		head := q.pieces[0]
		rows := min(head.len(), maxRows-page.rows)
		if bytes := head.bytes(); page.bytes+bytes > maxBytes {
			rows = min(rows, max(1, int(int64(head.len())*(maxBytes-page.bytes)/bytes)))
		}
		taken, left := head, head
		taken.to, left.from = head.from+int32(rows), head.from+int32(rows)
		page.Add(taken)
		q.rows, q.bytes = q.rows-rows, q.bytes-head.bytes()+left.bytes()
		if q.pieces[0] = left; left.len() == 0 {
			head.rows.Release()
			q.pieces = q.pieces[1:]
		}
	}
	return page
}

// Run is a number of consecutive rows with one tag.
type Run struct {
	Tag, Rows int32
}

func appendRuns(runs []Run, pieces []Piece) []Run {
	for _, p := range pieces {
		if last := len(runs) - 1; last >= 0 && runs[last].Tag == p.tag {
			runs[last].Rows += int32(p.len())
		} else {
			runs = append(runs, Run{p.tag, int32(p.len())})
		}
	}
	return runs
}
