# One stream splits and rejoins at a lookup. The lookup reads no row of its main input until the
# totals are complete, and those need every row, so the direct hop must hold them all: one more
# than a rowset takes. ingest spills that hop. With no-mitigation.yaml it names the cycle.
steps:
  sales: {generate: {rows: "${ROWS:-10001}", columns: {shop: id % 100}}}
  totals: {from: sales, group_by: {keys: [shop], aggregate: {sales: count(*)}}}
  joined: {from: sales, stream_lookup: {lookup: totals, on: [shop]}}
  out: {from: joined, write: {table: "${LAKE:-lake}/split_lookup"}}
