# One stream splits and rejoins at a merge join, with a sort on one side only. The sort emits
# nothing until it has every row, and meanwhile the direct hop fills up. ingest spills that hop.
# With no-mitigation.yaml it names the cycle.
steps:
  sales: {generate: {rows: "${ROWS:-20003}"}}
  marked: {from: sales, add_constants: {columns: {checked: true}}}
  sorted: {from: marked, sort: {by: [id]}}
  joined: {from: [sales, sorted], merge_join: {on: [id]}}
  out: {from: joined, write: {table: "${LAKE:-lake}/split_join"}}
