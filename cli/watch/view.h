/* The parts of the page that `warren top` shows, each fitted to the pen's columns. Main thread. */
#ifndef CLI_WATCH_VIEW_H
#define CLI_WATCH_VIEW_H

#include "board.h"
#include "pen.h"

/* One line. */
void view_summary(struct pen *pen, const struct board *board, const char *space);

/* A line of headings, then the services. Those with several operations in use have a line for each.
 */
void view_services(struct pen *pen, const struct board *board, bool has_graphs);

/* A line of headings, then the processes, the stuck ones first. */
void view_processes(struct pen *pen, const struct board *board);

#endif
