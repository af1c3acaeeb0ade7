# split-lookup.yaml with a step that takes in every row of the direct hop, in memory or on disk.
steps:
  sales: {generate: {rows: "${ROWS:-10001}", columns: {shop: id % 100}}}
  totals: {from: sales, group_by: {keys: [shop], aggregate: {sales: count(*)}}}
  held: {from: sales, blocking: {cache_size: 5000}}
  joined: {from: held, stream_lookup: {lookup: totals, on: [shop]}}
  out: {from: joined, write: {table: "${LAKE:-lake}/split_lookup"}}
