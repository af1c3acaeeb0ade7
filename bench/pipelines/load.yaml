name: load
steps:
  lines: {read: {path: "${INPUT}"}}
  out: {from: lines, write: {table: "${TABLE}", compression: snappy}}
