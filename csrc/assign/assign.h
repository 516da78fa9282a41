#pragma once

#include "common/kernel.h"

namespace toothops {

// Pairs as many rows as possible with distinct columns at finite cost, and of those pairings finds the cheapest.
//
// Rows are added in order, each by Dijkstra's search for the cheapest path to a free column, in double. From a row that
// was reached at `offset`, a column is at (cost - price) + offset. The nearest column is settled next: a free one on
// ties, then the lowest. Its row's offset is its distance - (cost - price). Afterwards each settled column's price
// changes by its distance less the last one. If no free column can be reached, the row of least offset is left out.
template <class T>
struct Assignment {
  const T* cost;  // (batch, rows, columns)
  int64_t batch, rows, columns;
  bool by_column;  // the result is each column's row, not each row's column
  int64_t* index;  // (batch, by_column ? columns : rows); -1 for none

  TOOTHOPS_ENTRY_POINTS;
};

}  // namespace toothops
