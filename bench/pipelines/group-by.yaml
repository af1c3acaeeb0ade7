name: group-by
steps:
  lines: {read: {path: "${INPUT}"}}
  totals:
    from: lines
    group_by:
      keys: [l_partkey]
      aggregate: {lines: count(*), quantity: sum(l_quantity), last_shipped: max(l_shipdate)}
  out: {from: totals, write: {table: "${TABLE}", compression: snappy}}
