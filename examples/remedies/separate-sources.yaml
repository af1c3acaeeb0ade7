# split-lookup.yaml with a source for each branch, so that neither holds up the other.
steps:
  sales: {generate: &sales {rows: "${ROWS:-10001}", columns: {shop: id % 100}}}
  sales_again: {generate: *sales}
  totals: {from: sales_again, group_by: {keys: [shop], aggregate: {sales: count(*)}}}
  joined: {from: sales, stream_lookup: {lookup: totals, on: [shop]}}
  out: {from: joined, write: {table: "${LAKE:-lake}/split_lookup"}}
