package parquetwrite

// A page is cut once this many rows wait, and takes up to four times as many.
const (
	pageRows  = 4096
	pageSlack = 4
	// The pages of all columns take from minPageBytes to maxPageBytes before encoding, by their number.
	minPageBytes, maxPageBytes = 2 << 20, 8 << 20
	pageBytesPerColumn         = 16 << 10
	// readerRows is how many rows DuckDB reads at once. It keeps them as dictionary codes only if they lie in one page.
	readerRows = 2048
)

// Piece is a range of Rows. It does not hold them.
type Piece struct {
	rows          *Rows
	from, to, tag int32
}

// Piece returns the rows from up to to, under a tag for Group.SetByTag.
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

// queue holds pieces that wait to fill a page. The zero value is empty.
type queue struct {
	pieces []Piece
	rows   int
	bytes  int64
}

// add appends a piece, and holds its rows.
func (q *queue) add(p Piece) {
	if p.len() > 0 {
		p.rows.holders.Add(1)
		q.pieces, q.rows, q.bytes = append(q.pieces, p), q.rows+p.len(), q.bytes+p.bytes()
	}
}

func (q *queue) fills(pageBytes int64) bool {
	return q.rows >= pageRows || q.rows > 0 && q.bytes >= pageBytes
}

func (q *queue) release() {
	for _, p := range q.pieces {
		p.rows.Release()
	}
	*q = queue{}
}

// cut removes the rows of one page, at least one, to follow so many in its row group.
// If they do not fill a page it takes all.
func (q *queue) cut(pageBytes int64, earlierRows int) (page queue) {
	maxRows, maxBytes := q.rows, 2*pageBytes
	if q.rows >= pageRows {
		maxRows = min(maxRows, pageSlack*pageRows)
		maxRows -= (earlierRows + maxRows) % readerRows
	}
	if q.rows == maxRows && q.bytes <= maxBytes {
		page, *q = *q, queue{}
		return page
	}
	for page.rows < maxRows && page.bytes < pageBytes {
		head := q.pieces[0]
		rows := min(head.len(), maxRows-page.rows)
		if bytes := head.bytes(); page.bytes+bytes > maxBytes {
			rows = min(rows, max(1, int(int64(head.len())*(maxBytes-page.bytes)/bytes)))
		}
		taken, left := head, head
		taken.to, left.from = head.from+int32(rows), head.from+int32(rows)
		page.add(taken)
		q.rows, q.bytes = q.rows-rows, q.bytes-head.bytes()+left.bytes()
		if q.pieces[0] = left; left.len() > 0 {
			break
		}
		head.rows.Release()
		q.pieces = q.pieces[1:]
	}
	return page
}

// run is a number of consecutive rows with one tag.
type run struct {
	tag, rows int32
}

func appendRuns(runs []run, pieces []Piece) []run {
	for _, p := range pieces {
		if last := len(runs) - 1; last >= 0 && runs[last].tag == p.tag {
			runs[last].rows += int32(p.len())
		} else {
			runs = append(runs, run{p.tag, int32(p.len())})
		}
	}
	return runs
}
