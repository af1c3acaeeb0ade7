# Rows go round until they reach 1: how many halvings and triplings does each number take?
steps:
  start: {generate: {rows: "${ROWS:-1000}", columns: {n: id, turns: 0}}}
  all: {from: start, feedback: next, union: {}}
  test: {from: all, switch: {cases: {done: n = 1}}}
  next:
    from: test.default
    compute:
      columns:
        n: CASE WHEN n % 2 = 0 THEN n // 2 ELSE 3 * n + 1 END
        turns: turns + 1
  out: {from: test.done, write: {table: "${LAKE:-lake}/turns"}}
